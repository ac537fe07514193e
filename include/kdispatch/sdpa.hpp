#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "kdispatch/detail/attention/checks.hpp"
#include "kdispatch/detail/attention/run.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/sdpa_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Scaled dot-product attention: out = softmax(scale * Q * K') * V, on [batch, heads, sequence,
/// dim] with any strides. K and V may have fewer heads than Q, and V another width. A padded query,
/// or one that may see no key, gives zeros.
template <detail::AnyDispatcher D>
void sdpa(const D& dispatcher, const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  detail::check_sdpa(q, k, v, out, options);
  detail::run_sdpa(dispatcher, detail::attention_of(q, k, v, out, options));
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void sdpa(const View<const float, 4>& q, const View<const float, 4>& k,
          const View<const float, 4>& v, const View<float, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(D{}, q, k, v, out, options);
}

/// The same, with K and V both `bfloat16` or both `float16`. All arithmetic is in float.
template <detail::AnyDispatcher D, class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const D& dispatcher, const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v,
          const View<Out, 4>& out, const SdpaOptions& options = {}) {
  using B = std::remove_const_t<K>;
  constexpr bool supported = detail::InputOf<Q, float> && detail::Half<B> &&
                             detail::InputOf<V, B> && std::same_as<Out, float>;
  static_assert(supported,
                "kdispatch: sdpa takes a float q, a mutable float out, and k and v that are both "
                "float, both bfloat16 or both float16");
  if constexpr (supported) {
    detail::check_sdpa<B>(q, k, v, out, options);
    detail::run_sdpa(dispatcher, detail::attention_of<B>(q, k, v, out, options));
  }
}

template <class Q, class K, class V, class Out>
requires detail::NotAllFloat<Q, K, V, Out>
void sdpa(const View<Q, 4>& q, const View<K, 4>& k, const View<V, 4>& v, const View<Out, 4>& out,
          const SdpaOptions& options = {}) {
  sdpa(Dispatcher<>{}, q, k, v, out, options);
}

}  // namespace kdispatch
