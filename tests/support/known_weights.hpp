// `Weights` of any format, with the values that they must have.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <string>
#include <vector>

#include "support/gguf.hpp"
#include "support/quantized.hpp"

namespace support {

struct KnownWeights {
  Index k() const { return weights.extent(0); }
  Index n() const { return weights.extent(1); }
  bool is_coarse() const {
    return std::any_of(roundings.begin(), roundings.end(),
                       [](Rounding each) { return each.coarse; });
  }
  /// [k, n]
  Values matrix() const { return values_of(kdispatch::view(table, {n(), k()}).transposed()); }

  kdispatch::Weights weights;
  Values table;                     ///< [n, k]
  std::vector<Rounding> roundings;  ///< for each output
  std::string name;
};

using WeightsMaker = std::function<KnownWeights(Random&, Index k, Index n)>;

inline KnownWeights known(const GgufTensor& tensor) {
  const GgufLayout& layout = tensor.layout;
  const Rounding otherwise = layout.type == GgufType::BF16 ? rounded_to_bfloat16 : never_rounded;
  return {kdispatch::import_gguf_weights(layout.type, tensor.bytes, {tensor.k, tensor.n}),
          tensor.table(),
          std::vector(tensor.n, layout.has_codes() ? Rounding{layout.rounded_run()} : otherwise),
          layout.name};
}

/// `matrix` is the [k, n] that `weights` hold.
inline KnownWeights known(const kdispatch::QuantizedWeights& weights, const Values& matrix,
                          const kdispatch::QuantizeOptions& format = {}) {
  const Index n = weights.extent(1);
  return {weights, values_of(kdispatch::view(matrix, {weights.extent(0), n}).transposed()),
          std::vector(n, rounding_for(format)),
          "q" + std::to_string(weights.bits()) + "/" + std::to_string(weights.block()) +
              (format.coarse_activations ? " coarse" : "")};
}

/// Floats that are packed under `precision`. The table holds them as they were before.
inline KnownWeights float_weights(Random& random, Index k, Index n,
                                  kdispatch::Precision precision) {
  std::vector<float> floats(n * k);
  for (float& weight : floats) weight = static_cast<float>(2 * random.real() / std::sqrt(k));
  const auto table = kdispatch::view(floats, {n, k});
  const kdispatch::RuntimeDispatcher packer{{.precision = precision}};
  return {kdispatch::pack_weights(packer, table.transposed()), values_of(table),
          std::vector(n, never_rounded), precision == kdispatch::Precision::Fast ? "q16" : "f32"};
}

inline KnownWeights joined(const std::vector<KnownWeights>& parts) {
  std::vector<kdispatch::Weights> weights;
  Values table;
  std::vector<Rounding> roundings;
  std::string name = "(";
  for (const KnownWeights& part : parts) {
    weights.push_back(part.weights);
    table.insert(table.end(), part.table.begin(), part.table.end());
    roundings.insert(roundings.end(), part.roundings.begin(), part.roundings.end());
    name += part.name + ":" + std::to_string(part.n()) + " ";
  }
  name.back() = ')';
  return {kdispatch::join_outputs(weights), table, roundings, name};
}

inline KnownWeights sliced(const KnownWeights& whole, Index first, Index count) {
  const auto table = whole.table.begin() + first * whole.k();
  return {kdispatch::slice_outputs(whole.weights, first, count),
          Values(table, table + count * whole.k()),
          std::vector(whole.roundings.begin() + first, whole.roundings.begin() + first + count),
          whole.name + "[from " + std::to_string(first) + "]"};
}

/// Small enough that products with values near 1 stay near 1.
inline KnownWeights gguf_weights(Random& random, GgufType type, Index k, Index n) {
  return known(GgufTensor(random, type, k, n, 6 / std::sqrt(static_cast<double>(k + 1))));
}

inline WeightsMaker maker_of(GgufType type) {
  return [type](Random& random, Index k, Index n) { return gguf_weights(random, type, k, n); };
}

inline KnownWeights quantized_weights(Random& random, Index k, Index n) {
  const kdispatch::QuantizeOptions format = random_quantize_options(random);
  const auto scales = static_cast<Scales>(random.between(0, 2));
  const Imported<std::int8_t> imported(random, k, n, format, scales, random.one_in(2));
  return known(imported.weights, imported.values, format);
}

/// Of one format, and mostly one with the longest blocks that `k` allows.
inline KnownWeights weights_of_any_format(Random& random, Index k, Index n) {
  if (random.one_in(8)) return quantized_weights(random, k, n);
  for (;;) {
    const GgufLayout layout = random.among(gguf_layouts);
    if (k % layout.weights != 0 || (k % 256 == 0 && layout.weights < 256 && random.one_in(2)))
      continue;
    return gguf_weights(random, layout.type, k, n);
  }
}

/// Those, or a slice of them, or several side by side.
inline KnownWeights any_weights(Random& random, Index k, Index n) {
  if (n > 1 && random.one_in(4)) {
    const Index left = random.between(1, n - 1);
    return joined({weights_of_any_format(random, k, left), any_weights(random, k, n - left)});
  }
  if (!random.one_in(8)) return weights_of_any_format(random, k, n);
  return sliced(weights_of_any_format(random, k, 64 + n + (n % 64 == 0 ? 5 : 0)), 64, n);
}

/// Mostly floats that were packed under `Precision::Fast`: whole, sliced, or beside other weights.
inline KnownWeights weights_for_fast(Random& random, Index k, Index n) {
  using enum kdispatch::Precision;
  if (n > 1 && random.one_in(6)) {
    const Index left = random.between(1, n - 1);
    return joined({weights_for_fast(random, k, left), weights_for_fast(random, k, n - left)});
  }
  if (random.one_in(8)) return weights_of_any_format(random, k, n);
  if (random.one_in(8)) return sliced(float_weights(random, k, 64 + n, Fast), 64, n);
  return float_weights(random, k, n, random.one_in(5) ? Full : Fast);
}

}  // namespace support
