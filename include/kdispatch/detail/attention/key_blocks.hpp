// Presents a key block to the prefill kernel as two matrices of floats, which is what matmul's
// micro-kernel takes. A cache of floats without pages is usually read in place. Any other is copied
// to scratch, once for all the panels of a query block.
#pragma once

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/attention/head_group.hpp"
#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// Row 0 of `k` and of `v` is the first of `keys`.
struct KeyBlock {
  Range keys;
  Matrix<const float> k;
  Matrix<const float> v;
};

class KeyBlockLoader {
 public:
  KeyBlockLoader(Carver& carver, const Attention& attention, const SdpaSchedule& schedule,
                 const AttentionToolbox& tools)
      : attention_(attention),
        schedule_(schedule),
        tools_(tools),
        keys_(carve(carver, attention.k.dim, must_copy(attention.k))),
        // The tile walks down V's columns, which at a power-of-two stride share few cache sets.
        values_(carve(carver, padded_stride<float>(attention.v.dim),
                      must_copy(attention.v) || schedule.prefill_rows > schedule.width)),
        scales_(carver.take<float>(schedule.prefill_keys)) {}

  /// Loads `keys` for a query block of `rows` rows.
  KeyBlock load(const HeadGroup& group, Range keys, Index rows) const {
    if (schedule_.prefetches) prefetch(group, keys);
    // Rows of V that lie far apart evict each other from L1. A copy pays if over two panels read
    // it.
    const bool v_conflicts = magnitude(attention_.v.rows.row) * Index{sizeof(float)} > 512 &&
                             rows > 2 * schedule_.width && !schedule_.rounds_prefill;
    return {keys, floats_of(group, attention_.k, keys, keys_, false),
            floats_of(group, attention_.v, keys, values_, v_conflicts)};
  }

 private:
  bool must_copy(const Cached& cached) const {
    return cached.rows.element_bytes != sizeof(float) || attention_.sequences.is_paged() ||
           (schedule_.rounds_prefill && !cached.is_contiguous());
  }

  Matrix<float> carve(Carver& carver, Index stride, bool needed) const {
    return {carver.take<float>(needed ? schedule_.prefill_keys * stride : 0), stride, 1};
  }

  /// Prefetches the block, since the micro-kernel reads it in an order that the hardware does not
  /// foresee.
  void prefetch(const HeadGroup& group, Range keys) const {
    const Cached& k = attention_.k;
    const Cached& v = attention_.v;
    if (!k.is_contiguous() || !v.is_contiguous()) return;
    for_each_page(group.sequence.pages, keys, [&](Slot first, Range part) {
      const AnyMatrix of_k = k.from(first, group.kv_head);
      const AnyMatrix of_v = v.from(first, group.kv_head);
      for (Index row = 0; row < part.size(); ++row) {
        prefetch_run(of_k.from(row, 0).data, k.dim * of_k.element_bytes);
        prefetch_run(of_v.from(row, 0).data, v.dim * of_v.element_bytes);
      }
    });
  }

  Matrix<const float> floats_of(const HeadGroup& group, const Cached& cached, Range keys,
                                Matrix<float> copy, bool wants_copy) const {
    Matrix<const float> floats = copy;
    group.for_each_page_of(cached, keys, [&](AnyMatrix page, Index at, Index count) {
      if (!wants_copy && !must_copy(cached)) return void(floats = page.as<float>());
      tools_.cache.widen(page, copy.from(at, 0), count, cached.dim);
    });
    if (!cached.is_scaled()) return floats;
    group.gather_scales(cached, keys, scales_);
    for (Index key = 0; key < keys.size(); ++key)
      tools_.softmax.scale(&copy(key, 0), nullptr, scales_[key], &copy(key, 0), cached.dim);
    return floats;
  }

  const Attention& attention_;
  const SdpaSchedule& schedule_;
  const AttentionToolbox& tools_;
  Matrix<float> keys_;
  Matrix<float> values_;
  float* scales_;
};

}  // namespace kdispatch::detail
