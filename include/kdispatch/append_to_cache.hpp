#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/append_options.hpp"
#include "kdispatch/detail/attention/append.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/kv_cache.hpp"

namespace kdispatch {

/// Writes new keys and values, [batch, kv_heads, tokens, dim], after those that each sequence
/// holds. They are rounded as by `convert` or `quantize_rows`. The caller advances the lengths
/// afterwards.
template <detail::AnyDispatcher D, class T>
void append_to_cache(const D& dispatcher, const View<const float, 4>& k,
                     const View<const float, 4>& v, const KvCacheOf<T>& cache,
                     const AppendOptions& options = {}) {
  detail::run_append(detail::Call(dispatcher), k, v, cache, options);
}

template <class T>
void append_to_cache(const View<const float, 4>& k, const View<const float, 4>& v,
                     const KvCacheOf<T>& cache, const AppendOptions& options = {}) {
  append_to_cache(Dispatcher<>{}, k, v, cache, options);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
