#pragma once

#include "kdispatch/base/arithmetic.hpp"

namespace kdispatch::detail {

/// Prefetches `count` contiguous elements, one cache line at a time.
template <class T>
[[gnu::always_inline]] inline void prefetch_run(const T* first, Index count) {
  constexpr Index line = cache_line / Index{sizeof(T)};
  for (Index at = 0; at < count; at += line) __builtin_prefetch(first + at);
  asm volatile("");  // or GCC drops the calls of a function that only prefetches
}

}  // namespace kdispatch::detail
