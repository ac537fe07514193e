// Prepares a matrix of weights in a precision that is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>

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
      case Precision::Bf16: return as<kd::bfloat16>(rows);
      case Precision::F16: return as<kd::float16>(rows);
      case Precision::Int8: return kd::quantize_weights(dispatcher_, matrix, int8_);
      case Precision::Int4: return kd::quantize_weights(dispatcher_, matrix, {.bits = 4});
      case Precision::F32: break;
    }
    return kd::pack_weights(dispatcher_, matrix);
  }

  template <class Half>
  [[nodiscard]] kd::Weights as(const Rows& rows) const {
    std::vector<Half> halves(rows.size());
    const auto narrow = kd::view(halves.data(), rows.extents());
    kd::convert(dispatcher_, rows, narrow);
    return kd::pack_weights(dispatcher_, narrow.transposed());
  }

 private:
  Precision precision_;
  kd::RuntimeDispatcher dispatcher_;
  kd::QuantizeOptions int8_;
};

}  // namespace examples
