// Finds one key block of K or of V for the decode kernel, which reads the cache in place. Finding a
// block is separate from reading it, so that the kernel can prefetch one block while it computes on
// another.
#pragma once

#include <utility>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/attention/head_group.hpp"
#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

class CacheBlock {
 public:
  /// Takes scratch for blocks of up to `keys` keys.
  CacheBlock(Carver& carver, const Cached& cached, Index keys)
      : cached_(&cached),
        pages_(carver.take<PageRows>(keys)),
        page_scales_(carver.take<const float*>(cached.is_scaled() ? keys : 0)),
        scales_(carver.take<float>(cached.is_scaled() ? keys : 0)),
        copy_(carver.take<std::byte>(
            cached.is_contiguous() ? 0 : keys * cached.dim * cached.rows.element_bytes)) {}

  /// Looks up the pages that hold `keys`, without reading their rows. It prefetches the start of
  /// each, so that their TLB misses overlap instead of stalling the kernel one by one.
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

  /// The listed rows where they lie in the cache, or no rows if their elements are not contiguous.
  CacheRows in_place() const {
    if (!cached_->is_contiguous()) return {};
    const Index bytes = cached_->rows.element_bytes;
    return {{pages_, pages_ + page_count_}, keys_, cached_->rows.row * bytes, cached_->dim * bytes};
  }

  /// The listed rows, copied first if their elements are not contiguous. Call it only once after
  /// each `list`.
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

  /// The contiguous scales of the listed rows, or null if the cache has none.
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
  Index page_count_ = 0;
  Index keys_ = 0;
};

}  // namespace kdispatch::detail
