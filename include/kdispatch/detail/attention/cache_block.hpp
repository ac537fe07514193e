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
        pages_(carver.take<PageRows>(keys)),
        page_scales_(carver.take<const float*>(cached.is_scaled() ? keys : 0)),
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
        page_scales_[count] = &cached.scales(first.page, group.kv_head, first.slot);
        if (cached.scales.strides()[2] == 1) prefetch_run(page_scales_[count], part.size());
      }
      pages_[count++] = {rows, part.size()};
    });
    page_count_ = count;
    keys_ = keys.size();
  }

  /// Where the rows lie; nothing if their elements are not contiguous.
  CacheRows in_place() const {
    if (!cached_->is_contiguous()) return {};
    const Index bytes = cached_->rows.element_bytes;
    return {{pages_, pages_ + page_count_}, keys_, cached_->rows.row * bytes, cached_->dim * bytes};
  }

  /// The rows, or a copy of them whose elements are contiguous. It is taken once for each list.
  CacheRows take_rows(const CacheKernels& kernels) const {
    if (cached_->is_contiguous()) return in_place();
    const Index bytes = cached_->dim * cached_->rows.element_bytes;
    std::byte* to = copy_;
    for (PageRows& page : std::span(pages_, page_count_)) {
      AnyMatrix from = cached_->rows;
      from.data = std::exchange(page.first, to);
      kernels.gather(from, to, page.count, cached_->dim);
      to += page.count * bytes;
    }
    return {{pages_, pages_ + page_count_}, keys_, bytes, bytes};
  }

  /// Null unless the cache has scales.
  const float* scales() const {
    if (!cached_->is_scaled()) return nullptr;
    if (page_count_ == 1 && cached_->scales.strides()[2] == 1) return page_scales_[0];
    float* to = scales_;
    for (Index page = 0; page < page_count_; to += pages_[page++].count)
      cached_->copy_scales(page_scales_[page], pages_[page].count, to);
    return scales_;
  }

 private:
  const Cached* cached_;
  PageRows* pages_;
  const float** page_scales_;
  float* scales_;
  std::byte* copy_;
  Index page_count_ = 0;  ///< of the runs
  Index keys_ = 0;
};

}  // namespace kdispatch::detail
