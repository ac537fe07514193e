// Lists a block of a head's keys or values for the decode kernel, page by page.
#pragma once

#include <utility>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/attention/head_group.hpp"
#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

class CacheBlock {
 public:
  /// For up to so many `keys` of K or of V.
  CacheBlock(Carver& carver, const Cached& cached, Index keys)
      : cached_(&cached),
        runs_(carver.take<CacheRun>(keys)),
        scale_runs_(carver.take<const float*>(cached.is_scaled() ? keys : 0)),
        scales_(carver.take<float>(cached.is_scaled() ? keys : 0)),
        copy_(carver.take<std::byte>(
            cached.is_contiguous() ? 0 : keys * cached.dim * cached.rows.element_bytes)) {}

  /// It reads nothing yet. Its prefetches start the look-ups of the addresses side by side, which
  /// would hold up the kernel's own one by one.
  void list(const HeadGroup& group, Range keys) {
    const Cached cached = *cached_;
    Index count = 0;
    for_each_page(group.sequence.pages, keys, [&](Slot first, Range part) {
      const std::byte* const rows = cached.from(first, group.kv_head).data;
      __builtin_prefetch(rows);
      if (cached.is_scaled()) {
        scale_runs_[count] = &cached.scales(first.page, group.kv_head, first.slot);
        if (cached.scales.strides()[2] == 1) prefetch_run(scale_runs_[count], part.size());
      }
      runs_[count++] = {rows, part.size()};
    });
    count_ = count;
    keys_ = keys.size();
  }

  /// Where the rows lie; nothing if their elements are not contiguous.
  CacheRows in_place() const {
    if (!cached_->is_contiguous()) return {};
    const Index bytes = cached_->rows.element_bytes;
    return {{runs_, runs_ + count_}, keys_, cached_->rows.row * bytes, cached_->dim * bytes};
  }

  /// The rows, or a copy of them whose elements are contiguous. It is taken once for each list.
  CacheRows take_rows(const CacheKernels& kernels) const {
    if (cached_->is_contiguous()) return in_place();
    const Index bytes = cached_->dim * cached_->rows.element_bytes;
    std::byte* to = copy_;
    for (CacheRun& run : std::span(runs_, count_)) {
      AnyMatrix from = cached_->rows;
      from.data = std::exchange(run.first, to);
      kernels.gather(from, to, run.count, cached_->dim);
      to += run.count * bytes;
    }
    return {{runs_, runs_ + count_}, keys_, bytes, bytes};
  }

  /// Null unless the cache has scales.
  const float* scales() const {
    if (!cached_->is_scaled()) return nullptr;
    if (count_ == 1 && cached_->scales.strides()[2] == 1) return scale_runs_[0];
    float* to = scales_;
    for (Index run = 0; run < count_; to += runs_[run++].count)
      cached_->copy_scales(scale_runs_[run], runs_[run].count, to);
    return scales_;
  }

 private:
  const Cached* cached_;
  CacheRun* runs_;
  const float** scale_runs_;
  float* scales_;
  std::byte* copy_;
  Index count_ = 0;  ///< of the runs
  Index keys_ = 0;
};

}  // namespace kdispatch::detail
