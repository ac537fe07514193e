// Quantized weights whose values a test knows, and a way to read any weights back.
#pragma once

#include <compare>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <vector>

#include "support/tensor.hpp"

namespace support {

/// The [k, n] matrix, in row-major order.
template <class Out = float, class Weights>
Values read_back(const Weights& weights) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  std::vector<Index> all(n);
  std::iota(all.begin(), all.end(), 0);
  std::vector<Out> table(n * k);
  kdispatch::gather_rows(weights, kdispatch::view(all, {n}), kdispatch::view(table, {n, k}));
  return values_of(kdispatch::view(table, {n, k}).transposed());
}

template <class T, std::size_t Rank>
void fill_between(Random& random, const kdispatch::View<T, Rank>& view, Index low, Index high) {
  for_each_element(view, [&](T& element) { element = static_cast<T>(random.between(low, high)); });
}

/// Which of the three types is the narrowest to hold the scales.
enum class Scales : std::uint8_t { PowersOfTwo, Float16, Float };

/// Random codes, scales and zero points, in any layout.
template <class Code>
struct Imported {
  Imported(Random& random, Index k, Index n, kdispatch::QuantizeOptions options, Scales kind,
           bool has_zero_points) {
    const Index blocks = (k + options.block - 1) / options.block;
    const Tensor<Code, 2> codes(random, {k, n}, random.among(input_storages));
    const Tensor<Code, 2> zeros(random, {blocks, n}, random.among(input_storages));
    const Tensor<float, 2> scales(random, {blocks, n}, random.among(input_storages));
    const Index middle = Index{1} << (options.bits - 1);
    const Index low = std::is_signed_v<Code> ? -middle : 0;
    fill_between(random, codes.view(), low, low + 2 * middle - 1);
    fill_between(random, zeros.view(), low, low + 2 * middle - 1);
    if (!has_zero_points) fill(zeros.view(), static_cast<Code>(low + middle));
    for_each_element(scales.view(), [&](float& scale) {
      if (kind == Scales::PowersOfTwo) scale = random.among({-1.0F, 0.0F, 0.25F, 0.5F, 2.0F});
      if (kind == Scales::Float16) scale = kdispatch::float16(scale);
    });
    for (Index row = 0; row < k; ++row) {
      for (Index col = 0; col < n; ++col) {
        const Index block = row / options.block;
        const int steps = codes.view()(row, col) - zeros.view()(block, col);
        values.push_back(scales.view()(block, col) * static_cast<float>(steps));
      }
    }
    weights = has_zero_points
                  ? import_quantized_weights(codes.input(), scales.view(), zeros.view(), options)
                  : import_quantized_weights(codes.view(), scales.input(), options);
  }

  kdispatch::QuantizedWeights weights;
  Values values;  ///< [k, n]
};

/// How `quantize_activations` rounds A: `run` elements share a scale. A run of 0 or less stands for
/// no 8-bit rounding.
struct Rounding {
  Index run;
  bool coarse = false;  ///< as `coarse_activations`

  auto operator<=>(const Rounding&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline constexpr Rounding never_rounded{0};
inline constexpr Rounding rounded_to_bfloat16{-1};

inline Rounding rounding_for(const kdispatch::QuantizeOptions& options) {
  return options.coarse_activations ? Rounding{options.block, true}
                                    : Rounding{std::min(options.block, 32)};
}

inline kdispatch::QuantizeOptions random_quantize_options(Random& random) {
  if (random.one_in(5)) return {8, random.among({16, 32, 96, 128, 256}), true};
  return {random.among({8, 4}), random.among({16, 32, 32, 64, 96, 1 << 30})};
}

}  // namespace support
