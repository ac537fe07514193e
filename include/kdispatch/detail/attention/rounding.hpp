// Prefill's two products in integers, for `Precision::Fast` and `quantize_activations`. Queries,
// keys, softmax weights and values are each rounded just before they are multiplied.
//
// Each query, key and value has a scale of its own, and the sums are exact. So no result depends on
// the other queries of a panel, or on the size of keys that it cannot see.
#pragma once

#include <cassert>
#include <cstdint>
#include <utility>
#include <variant>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch::detail {

// In all of these classes, `at` is the place of a panel's first row in the query block, and `keys`
// count from the start of the key block. The rows of K and V must be contiguous.

/// The scores from 8-bit codes, which only `quantize_activations` permits.
class ByteScoring {
 public:
  ByteScoring(Carver& carver, Index dim, const SdpaSchedule& schedule,
              const IntegerKernels& kernels)
      : kernels_(kernels),
        dim_(dim),
        words_(ceil_div(dim, 4)),
        queries_{carver.take<std::int32_t>(schedule.prefill_rows * words_), words_ * lowp_width,
                 carver.take<float>(schedule.prefill_rows),
                 carver.take<std::int32_t>(schedule.prefill_rows)},
        keys_(carver.take<std::int32_t>((schedule.prefill_keys + ByteScores::spare_rows) * words_)),
        key_scales_(carver.take<float>(schedule.prefill_keys)) {}

  void take_queries(const float* panel, Index at, Index cols) const {
    kernels_.round_queries(panel, dim_, cols, queries_at(at));
  }

  void take_keys(Matrix<const float> k, Index count) const {
    kernels_.round_keys(k, count, dim_, 127, {keys_, words_, 1}, key_scales_);
  }

  void score(Index at, Index cols, Range keys, float* scores) const {
    kernels_.score({keys.size(), cols, words_, keys_ + keys.begin * words_,
                    key_scales_ + keys.begin, queries_at(at), scores});
  }

 private:
  BytePanel queries_at(Index at) const {
    return {queries_.words + at * words_, queries_.stride, queries_.scales + at,
            queries_.starts + at};
  }

  const IntegerKernels& kernels_;
  Index dim_;
  Index words_;  ///< in one query or key
  BytePanel queries_;
  std::int32_t* keys_;
  float* key_scales_;
};

/// The scores from 16-bit codes, rounded as the A and the B of a matmul are.
class Q16Scoring {
 public:
  Q16Scoring(Carver& carver, Index dim, const SdpaSchedule& schedule, const IntegerKernels& kernels)
      : kernels_(kernels),
        width_(schedule.width),
        layout_(q16_layout(dim, schedule.prefill_rows)),
        panel_bytes_(layout_.panel_bytes()),
        key_bytes_(q16_row_bytes(dim, layout_.block)),
        queries_(carver.take<std::byte>(layout_.bytes())),
        keys_(carver.take<std::byte>(schedule.prefill_keys * key_bytes_)) {}

  void take_queries(const float* panel, Index at, Index cols) const {
    round_panels(kernels_, {panel, width_, 0}, layout_.k, cols, layout_.block,
                 queries_ + word_offset(at, panel_bytes_), panel_bytes_);
  }

  void take_keys(Matrix<const float> k, Index count) const {
    round_rows_in_blocks(kernels_, k, nullptr, count, layout_.k, layout_.block, keys_, key_bytes_);
  }

  void score(Index at, Index cols, Range keys, float* scores) const {
    const std::byte* a = keys_ + keys.begin * key_bytes_;
    const std::byte* b = queries_ + word_offset(at, panel_bytes_);
    for_each_range(layout_.k, layout_.block, [&](Range ks) {
      kernels_.multiply({keys.size(),
                         cols,
                         ks.size(),
                         {a + sizeof(Q16RowHeader), key_bytes_, sizeof(std::int32_t)},
                         {a, key_bytes_},
                         b,
                         panel_bytes_,
                         scores,
                         ks.begin > 0});
      a += q16_row_block_bytes(ks.size());
      b += q16_block_bytes(ks.size());
    });
  }

 private:
  const IntegerKernels& kernels_;
  Index width_;
  PackedLayout layout_;  ///< of the queries
  Index panel_bytes_;
  Index key_bytes_;
  std::byte* queries_;
  std::byte* keys_;
};

/// The weighted values from 16-bit codes. The sum runs over the keys, so each value's largest
/// magnitude goes into its weight before that is rounded.
class Q16Values {
 public:
  Q16Values(Carver& carver, Index dim, const SdpaSchedule& schedule, const IntegerKernels& kernels)
      : kernels_(kernels),
        width_(schedule.width),
        dim_(dim),
        panel_bytes_(q16_layout(schedule.prefill_keys, width_).panel_bytes()),
        words_{carver.take<std::int32_t>(schedule.prefill_keys / 2 * padded_stride<float>(dim)),
               padded_stride<float>(dim), 1},
        ranges_(carver.take<float>(schedule.prefill_keys)),
        headers_(carver.take<Q16RowHeader>(round_up(dim, lowp_width))),
        weights_(carver.take<std::byte>(width_ / lowp_width * panel_bytes_)) {
    assert(schedule.prefill_keys % q16_step == 0 && schedule.prefill_keys <= 128);
  }

  void take(Matrix<const float> v, Index count) const {
    kernels_.round_values(v, count, dim_, words_, ranges_);
    keys_of_headers_ = {};
  }

  void add(const float* weights, Index cols, Range keys, float* output, bool adds) const {
    assert(keys.begin % q16_step == 0);
    constexpr Index size = sizeof(std::int32_t);
    const Matrix<const std::int32_t> words = words_.from(keys.begin / 2, 0);
    if (std::exchange(keys_of_headers_, keys) != keys)
      kernels_.value_headers(words, ceil_div(keys.size(), q16_step), dim_, headers_);
    kernels_.round_columns({weights, width_, 0}, ranges_ + keys.begin, keys.size(), cols, weights_,
                           panel_bytes_);
    kernels_.multiply({dim_,
                       cols,
                       keys.size(),
                       {reinterpret_cast<const std::byte*>(words.data), size, words.row * size},
                       {reinterpret_cast<const std::byte*>(headers_), sizeof(Q16RowHeader)},
                       weights_,
                       panel_bytes_,
                       output,
                       adds});
  }

 private:
  const IntegerKernels& kernels_;
  Index width_;
  Index dim_;
  Index panel_bytes_;
  Matrix<std::int32_t> words_;
  float* ranges_;
  Q16RowHeader* headers_;
  mutable Range keys_of_headers_{};  ///< most panels see the same keys, and so reuse `headers_`
  std::byte* weights_;
};

/// Both products, with the scores in the width that the schedule picks.
class RoundedProducts {
 public:
  RoundedProducts(Carver& carver, Index dim, Index value_dim, const SdpaSchedule& schedule,
                  const IntegerKernels& kernels)
      : scores_(schedule.scores_in_bytes ? Scoring(ByteScoring(carver, dim, schedule, kernels))
                                         : Scoring(Q16Scoring(carver, dim, schedule, kernels))),
        values_(carver, value_dim, schedule, kernels) {}

  void take_queries(const float* panel, Index at, Index cols) const {
    std::visit([&](const auto& scores) { scores.take_queries(panel, at, cols); }, scores_);
  }

  void take_key_block(Matrix<const float> k, Matrix<const float> v, Index count) const {
    std::visit([&](const auto& scores) { scores.take_keys(k, count); }, scores_);
    values_.take(v, count);
  }

  void score(Index at, Index cols, Range keys, float* to) const {
    std::visit([&](const auto& scores) { scores.score(at, cols, keys, to); }, scores_);
  }

  const Q16Values& values() const { return values_; }

 private:
  using Scoring = std::variant<ByteScoring, Q16Scoring>;

  Scoring scores_;
  Q16Values values_;
};

}  // namespace kdispatch::detail
