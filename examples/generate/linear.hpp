// A linear layer whose precision is chosen at run time.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace examples::generate {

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

template <class Weights>
inline constexpr bool is_quantized = std::is_same_v<Weights, kd::QuantizedWeights>;

/// Copies share the weights.
class Linear {
 public:
  using AnyWeights = std::variant<kd::PackedWeights<float>, kd::PackedWeights<kd::bfloat16>,
                                  kd::PackedWeights<kd::float16>, kd::QuantizedWeights>;

  Linear() = default;

  /// `rows` is [outputs, inputs], as files hold it.
  Linear(const std::vector<float>& rows, std::int64_t inputs, Precision precision)
      : weights_(prepare(kd::view(rows, {std::ssize(rows) / inputs, inputs}), precision)) {}

  void apply(const kd::RuntimeDispatcher& dispatcher, const kd::View<float, 3>& x,
             const kd::View<float, 3>& y, const kd::MatmulOptions<float>& options = {}) const {
    const auto multiply = [&]<class Weights>(const Weights& weights) {
      if constexpr (is_quantized<Weights>) {
        kd::matmul(dispatcher, x, weights, y,
                   {.alpha = options.alpha,
                    .beta = options.beta,
                    .bias = options.bias,
                    .activation = options.activation,
                    .quantize_activations = true});
      } else {
        kd::matmul(dispatcher, x, weights, y, options);
      }
    };
    std::visit(multiply, weights_);
  }

  /// Reads the layer as an embedding: `out[i]` is row `indices[i]`.
  void look_up(const kd::View<const std::int64_t, 1>& indices,
               const kd::View<float, 2>& out) const {
    std::visit([&](const auto& weights) { kd::gather_rows(weights, indices, out); }, weights_);
  }

  [[nodiscard]] const AnyWeights& weights() const { return weights_; }

 private:
  template <class Half>
  static kd::PackedWeights<Half> pack_as(const kd::View<const float, 2>& rows) {
    std::vector<Half> halves(rows.size());
    const auto narrow = kd::view(halves.data(), rows.extents());
    kd::convert(rows, narrow);
    return kd::pack_weights(narrow.transposed());
  }

  static AnyWeights prepare(const kd::View<const float, 2>& rows, Precision precision) {
    switch (precision) {
      case Precision::Bf16: return pack_as<kd::bfloat16>(rows);
      case Precision::F16: return pack_as<kd::float16>(rows);
      case Precision::Int8: return kd::quantize_weights(rows.transposed(), {.bits = 8});
      case Precision::Int4: return kd::quantize_weights(rows.transposed(), {.bits = 4});
      case Precision::F32: break;
    }
    return kd::pack_weights(rows.transposed());
  }

  AnyWeights weights_;
};

}  // namespace examples::generate
