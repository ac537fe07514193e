#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/convert.hpp"
#include "kdispatch/copy.hpp"
#include "kdispatch/detail/attention/run.hpp"
#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/matmul.hpp"
#include "kdispatch/quantize_rows.hpp"
#include "kdispatch/rows.hpp"
#include "kdispatch/sdpa_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Scaled dot-product attention: out = softmax(scale * Q * K') * V, on [batch, heads, sequence,
/// dim] with any strides. K and V may have fewer heads than Q, and V another width. With a batch
/// of 1 they serve all sequences. A padded query, or one that may see no key, gives zeros.
template <detail::AnyDispatcher D>
void sdpa(const D& dispatcher, const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  detail::run_sdpa(detail::Call(dispatcher), q, k, v, out, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void sdpa(const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(D{}, q, k, v, out, options);
}

/// The same, with K and V both `bfloat16`, both `float16`, or both `int8_t` with their scales.
template <detail::AnyDispatcher D, class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const D& dispatcher, const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v,
          const View<Out, 4>& out, const SdpaOptions& options = {}) {
  detail::run_sdpa(detail::Call(dispatcher), q, k, v, out, options);
}

template <class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v, const View<Out, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(Dispatcher<>{}, q, k, v, out, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(sdpa, KDISPATCH_ARGUMENT(q, View<const float, 4>),
                               KDISPATCH_ARGUMENT(k, View<const float, 4>, detail::SomeView<4>),
                               KDISPATCH_ARGUMENT(v, View<const float, 4>, detail::SomeView<4>),
                               KDISPATCH_ARGUMENT(out, View<float, 4>), const SdpaOptions& = {});

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
