// Prepares a matrix of weights in a type that is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples {

namespace kd = kdispatch;

enum class WeightType : std::uint8_t { F32, Bf16, F16, Int8, Int4 };

inline WeightType weight_type_named(const std::string& name) {
  if (name == "f32") return WeightType::F32;
  if (name == "bf16") return WeightType::Bf16;
  if (name == "f16") return WeightType::F16;
  if (name == "int8") return WeightType::Int8;
  if (name == "int4") return WeightType::Int4;
  throw std::invalid_argument("weights is '" + name + "', expected f32, bf16, f16, int8 or int4");
}

inline bool is_quantized(WeightType type) {
  return type == WeightType::Int8 || type == WeightType::Int4;
}

/// Give it the config of the dispatcher that will run the model: `Precision::Fast` packs floats in
/// 16 bits, and a `Full` call refuses such weights.
class Packer {
 public:
  using Rows = kd::View<const float, 2>;  // [outputs, inputs], as files hold them

  Packer(WeightType type, const kd::Config& config, const kd::QuantizeOptions& int8 = {})
      : type_(type),
        is_fast_(config.precision == kd::Precision::Fast),
        dispatcher_{config},
        int8_(int8) {}

  kd::Weights operator()(const Rows& rows) const {
    const auto matrix = rows.transposed();
    switch (type_) {
      case WeightType::Bf16: return packed(narrowed<kd::bfloat16>(rows), rows);
      case WeightType::F16: return packed(narrowed<kd::float16>(rows), rows);
      case WeightType::Int8: return kd::quantize_weights(dispatcher_, matrix, int8_);
      case WeightType::Int4: return kd::quantize_weights(dispatcher_, matrix, {.bits = 4});
      case WeightType::F32: break;
    }
    return kd::pack_weights(dispatcher_, matrix);
  }

  /// Packs as the call above does, but holds f32 in f16 if that changes no value. Under
  /// `Precision::Fast`, floats take 16 bits already.
  [[nodiscard]] kd::Weights compactly(const std::vector<float>& values, std::int64_t inputs) const {
    const Rows rows = kd::view(values, {std::ssize(values) / inputs, inputs});
    if (type_ != WeightType::F32 || is_fast_) return (*this)(rows);
    const auto halves = narrowed<kd::float16>(rows);
    const bool is_exact = std::equal(values.begin(), values.end(), halves.begin());
    return is_exact ? packed(halves, rows) : (*this)(rows);
  }

  /// The weight type does not apply to a convolution's filter, but the precision does.
  [[nodiscard]] kd::PackedConvWeights filter(const kd::View<const float, 4>& weights) const {
    return kd::pack_conv_weights(dispatcher_, weights);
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

  WeightType type_;
  bool is_fast_;
  kd::RuntimeDispatcher dispatcher_;
  kd::QuantizeOptions int8_;
};

}  // namespace examples
