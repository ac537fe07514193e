// The caller's own memory for past keys and values.
#pragma once

#include <cstdint>

#include "kdispatch/types/optional_view.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The keys and values of past tokens, in the caller's memory. `T` is `float`, `bfloat16`,
/// `float16` or `int8_t`.
template <class T>
struct KvCacheOf {
  /// [batch, kv_heads, capacity, dim], or with a page table [pages, kv_heads, page_size, dim].
  View<T, 4> k{};
  View<T, 4> v{};
  /// The tokens that each sequence holds before the call. The caller advances them afterwards.
  View<const std::int64_t, 1> lengths{};
  /// As in `SdpaOptions`.
  OptionalView<const std::int64_t, 2, detail::named::page_table> page_table{};
  /// For `int8_t`: shaped like `k` and `v` without `dim`.
  OptionalView<float, 3, detail::named::scales> k_scales{};
  OptionalView<float, 3, detail::named::scales> v_scales{};
};

/// A cache of floats, which `AttentionBlockOptions::cache` takes.
using KvCache = KvCacheOf<float>;

}  // namespace kdispatch
