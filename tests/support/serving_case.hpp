// A batch of sequences with a cache of any kind, dense and simple to change.
#pragma once

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <vector>

#include "support/tensor.hpp"

namespace support {

using Integers = std::vector<std::int64_t>;

inline kdispatch::View<const std::int64_t, 1> all_of(const Integers& values) {
  return kdispatch::view(values, {values.size()});
}

inline Integers offsets_of(const Integers& counts) {
  Integers offsets(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), offsets.begin() + 1);
  return offsets;
}

/// Each sequence has pages of its own, in random order. All slots start as NaN, or have that scale.
template <class T>
class PagedCache {
 public:
  PagedCache(Random& random, Index batch, Index kv_heads, Index capacity, Index page_size,
             Index dim)
      : lengths(batch),
        entries_((capacity + page_size - 1) / page_size),
        k_(random, {batch * entries_, kv_heads, page_size, dim}, Storage::Dense, Fill::Poison),
        v_(random, k_.view().extents(), Storage::Dense, Fill::Poison),
        scales_(random, {2, batch * entries_, kv_heads, page_size}, Storage::Dense, Fill::Poison) {
    for (Index page = 0; page < batch * entries_; ++page)
      table.insert(table.begin() + random.between(0, page), page);
  }

  kdispatch::KvCacheOf<T> view() const {
    kdispatch::KvCacheOf<T> cache{k_.view(), v_.view(), all_of(lengths),
                                  kdispatch::view(table, {std::ssize(lengths), entries_})};
    if constexpr (std::is_integral_v<T>) {
      cache.k_scales = scales_.view().select(0, 0);
      cache.v_scales = scales_.view().select(0, 1);
    }
    return cache;
  }

  /// Appends tokens that lie one sequence after another, and advances the lengths.
  void append(const kdispatch::View<const float, 4>& k, const kdispatch::View<const float, 4>& v,
              const Integers& counts) {
    const Integers offsets = offsets_of(counts);
    kdispatch::append_to_cache(kdispatch::RuntimeDispatcher{}, k, v, view(),
                               {.q_offsets = all_of(offsets)});
    for (std::size_t i = 0; i < counts.size(); ++i) lengths[i] += counts[i];
  }

  /// `options` with all that `sdpa` needs to read this cache.
  kdispatch::SdpaOptions reading(kdispatch::SdpaOptions options) const {
    const kdispatch::KvCacheOf<T> cache = view();
    options.kv_lengths = cache.lengths;
    options.page_table = cache.page_table;
    if (cache.k_scales) options.k_scales = *cache.k_scales;
    if (cache.v_scales) options.v_scales = *cache.v_scales;
    return options;
  }

  /// To compare bit for bit.
  Values contents() const {
    Values all = k_.values();
    for (const Values& more : {v_.values(), scales_.values()})
      all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  Integers lengths;
  Integers table;

 private:
  Index entries_;
  Tensor<T, 4> k_;
  Tensor<T, 4> v_;
  Tensor<float, 4> scales_;
};

}  // namespace support
