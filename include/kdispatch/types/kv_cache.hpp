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
  /// The keys: [batch, kv_heads, capacity, dim], or with a page table [pages, kv_heads, page_size,
  /// dim]. Any strides will do.
  View<T, 4> k{};
  /// The values, in the same form.
  View<T, 4> v{};
  /// The tokens that each sequence holds before the call. The caller advances them afterwards.
  View<const std::int64_t, 1> lengths{};
  /// [batch, entries]: the pages of each sequence, as in `SdpaOptions::page_table`.
  OptionalView<const std::int64_t, 2, detail::named::page_table> page_table{};
  /// For `int8_t`: the scales of the keys, shaped like `k` without `dim`.
  OptionalView<float, 3, detail::named::scales> k_scales{};
  /// For `int8_t`: the scales of the values, shaped like `v` without `dim`.
  OptionalView<float, 3, detail::named::scales> v_scales{};
};

/// A cache of floats, which `AttentionBlockOptions::cache` takes.
using KvCache = KvCacheOf<float>;

}  // namespace kdispatch
