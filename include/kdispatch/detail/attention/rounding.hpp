// Prefill's two products in integers, for `quantize_activations`. Queries, keys, softmax weights
// and values are each rounded just before they are multiplied. The limits here are the largest
// magnitudes of those integers, chosen so that no sum overflows 32 bits. Decode uses them too.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <limits>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch::detail {

/// The limits of K and V are multiples of 127, so the codes of an 8-bit cache stay exact.
inline constexpr float key_limit = 16 * 127;
inline constexpr float value_limit = 8 * 127;
/// This allows sums over 128 values of up to `value_limit`, or over 1,024 values of 8 bits.
inline constexpr float weight_limit = 16383;

constexpr float query_limit(Index head_dim) {
  const Index most =
      std::numeric_limits<std::int32_t>::max() / (static_cast<Index>(key_limit) * head_dim);
  return static_cast<float>(std::min<Index>(most, std::numeric_limits<std::int16_t>::max()));
}

/// Each query and each key has a scale of its own, and the sums are exact. So no result depends on
/// the other queries of a panel, or on the size of keys that it cannot see.
class RoundedProducts {
 public:
  RoundedProducts(Carver& carver, const SdpaProblem& problem, const SdpaSchedule& schedule,
                  const IntegerKernels& kernels)
      : kernels_(kernels),
        width_(schedule.width),
        dim_(problem.head_dim),
        value_dim_(problem.value_dim),
        in_bytes_(kernels.scores.codes == 4),
        words_(ceil_div(dim_, kernels.scores.codes)),
        key_words_(schedule.prefill_keys / 2),
        queries_(carver.take<std::int32_t>(schedule.prefill_rows * words_)),
        query_scales_(carver.take<float>(schedule.prefill_rows)),
        query_starts_(carver.take<std::int32_t>(schedule.prefill_rows)),
        keys_(carver.take<std::int32_t>((schedule.prefill_keys + WordBlock::spare_rows) * words_)),
        key_scales_(carver.take<float>(schedule.prefill_keys)),
        values_{carver.take<std::int32_t>(key_words_ * padded_stride<float>(value_dim_) +
                                          WordBlock::spare_rows),
                padded_stride<float>(value_dim_), 1},
        value_scales_(carver.take<float>(schedule.prefill_keys)),
        weights_{carver.take<std::int32_t>(key_words_ * width_), key_words_ * lowp_width,
                 carver.take<float>(width_), nullptr} {}

  /// Rounds the panel that starts at row `at` of the query block.
  void take_queries(const float* panel, Index at, Index cols) const {
    kernels_.scores.round_b(panel, dim_, cols, nullptr, in_bytes_ ? 127 : query_limit(dim_),
                            queries_at(at));
  }

  /// Rounds a key block. The rows of `k` and `v` must be contiguous.
  void take_block(Matrix<const float> k, Matrix<const float> v, Index keys) const {
    assert(keys <= 2 * key_words_ && keys <= 128);
    kernels_.scores.round_a(k, keys, dim_, in_bytes_ ? 127 : key_limit, {keys_, words_, 1},
                            key_scales_);
    kernels_.values.round_a(v, keys, value_dim_, value_limit, values_, value_scales_);
  }

  // In `score` and `add_values`, `keys` count from the start of the key block, and the first is
  // even.

  void score(Index at, Index cols, Range keys, float* scores) const {
    kernels_.scores.multiply({keys.size(),
                              cols,
                              words_,
                              {keys_ + keys.begin * words_, words_, 1},
                              key_scales_ + keys.begin,
                              queries_at(at),
                              scores,
                              false});
  }

  void add_values(const float* weights, Index cols, Range keys, float* output, bool adds) const {
    assert(keys.begin % 2 == 0);
    kernels_.values.round_b(weights, keys.size(), cols, value_scales_ + keys.begin, weight_limit,
                            weights_);
    kernels_.values.multiply({value_dim_, cols, ceil_div(keys.size(), 2),
                              values_.from(keys.begin / 2, 0).transposed(), nullptr, weights_,
                              output, adds});
  }

 private:
  WordPanel queries_at(Index at) const {
    return {queries_ + at * words_, words_ * lowp_width, query_scales_ + at, query_starts_ + at};
  }

  const IntegerKernels& kernels_;
  Index width_;
  Index dim_;
  Index value_dim_;
  /// True if the queries and the keys are rounded to 8 bits, and not to 16.
  bool in_bytes_;
  /// The 32-bit words in one query or key.
  Index words_;
  /// The words in one query's weights for a key block.
  Index key_words_;
  std::int32_t* queries_;
  float* query_scales_;
  std::int32_t* query_starts_;
  std::int32_t* keys_;
  float* key_scales_;
  Matrix<std::int32_t> values_;
  float* value_scales_;
  WordPanel weights_;
};

}  // namespace kdispatch::detail
