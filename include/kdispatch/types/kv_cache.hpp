// The caller's own memory for past keys and values.
#pragma once

#include <cstdint>
#include <optional>

#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The simplest kind: floats, with no pages.
struct KvCache {
  /// [batch, kv_heads, capacity, head_dim], with any strides.
  View<float, 4> k{};
  View<float, 4> v{};
  /// The tokens that each sequence holds before the call. The caller advances them afterwards.
  View<const std::int64_t, 1> lengths{};
};

/// Any kind. `T` is `float`, `bfloat16`, `float16` or `int8_t`.
template <class T>
struct KvCacheOf {
  /// [batch, kv_heads, capacity, dim], or with a page table [pages, kv_heads, page_size, dim].
  View<T, 4> k{};
  View<T, 4> v{};
  /// As in `KvCache`.
  View<const std::int64_t, 1> lengths{};
  /// As in `SdpaOptions`.
  std::optional<View<const std::int64_t, 2>> page_table{};
  /// For `int8_t`: shaped like `k` and `v` without `dim`.
  std::optional<View<float, 3>> k_scales{};
  std::optional<View<float, 3>> v_scales{};
};

}  // namespace kdispatch
