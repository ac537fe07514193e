// Prepares a matrix of weights in a precision that is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples {

namespace kd = kdispatch;

enum class Precision : std::uint8_t { F32, Bf16, F16, Int8, Int4 };

inline Precision precision_named(const std::string& name) {
  if (name == "f32") return Precision::F32;
  if (name == "bf16") return Precision::Bf16;
  if (name == "f16") return Precision::F16;
  if (name == "int8") return Precision::Int8;
  if (name == "int4") return Precision::Int4;
  throw std::invalid_argument("weights is '" + name + "', expected f32, bf16, f16, int8 or int4");
}

inline bool is_quantized(Precision precision) {
  return precision == Precision::Int8 || precision == Precision::Int4;
}

class Packer {
 public:
  using Rows = kd::View<const float, 2>;  // [outputs, inputs], as files hold them

  Packer(Precision precision, const kd::Config& config, const kd::QuantizeOptions& int8 = {})
      : precision_(precision), dispatcher_{config}, int8_(int8) {}

  kd::Weights operator()(const Rows& rows) const {
    const auto matrix = rows.transposed();
    switch (precision_) {
      case Precision::Bf16: return packed(narrowed<kd::bfloat16>(rows), rows);
      case Precision::F16: return packed(narrowed<kd::float16>(rows), rows);
      case Precision::Int8: return kd::quantize_weights(dispatcher_, matrix, int8_);
      case Precision::Int4: return kd::quantize_weights(dispatcher_, matrix, {.bits = 4});
      case Precision::F32: break;
    }
    return kd::pack_weights(dispatcher_, matrix);
  }

  /// Packs as the call above does, but holds f32 in f16 if that changes no value.
  [[nodiscard]] kd::Weights compactly(const std::vector<float>& values, std::int64_t inputs) const {
    const Rows rows = kd::view(values, {std::ssize(values) / inputs, inputs});
    if (precision_ != Precision::F32) return (*this)(rows);
    const auto halves = narrowed<kd::float16>(rows);
    const bool is_exact = std::equal(values.begin(), values.end(), halves.begin());
    return is_exact ? packed(halves, rows) : (*this)(rows);
  }

 private:
  template <class Half>
  [[nodiscard]] std::vector<Half> narrowed(const Rows& rows) const {
    std::vector<Half> halves(rows.size());
    kd::convert(dispatcher_, rows, kd::view(halves.data(), rows.extents()));
    return halves;
  }

  template <class Half>
  [[nodiscard]] kd::Weights packed(const std::vector<Half>& halves, const Rows& shape) const {
    return kd::pack_weights(dispatcher_, kd::view(halves.data(), shape.extents()).transposed());
  }

  Precision precision_;
  kd::RuntimeDispatcher dispatcher_;
  kd::QuantizeOptions int8_;
};

}  // namespace examples
