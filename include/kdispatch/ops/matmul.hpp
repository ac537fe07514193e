#pragma once

#include <cstddef>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/matmul_options.hpp"
#include "kdispatch/types/view.hpp"

// GCC 12 at -O3 takes the bias of default options, which is never read, for an uninitialised one.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace kdispatch {

/// Matrix product: C = activation(alpha * A * B + beta * C + bias). A is [m, k], B is [k, n] and C
/// is [m, n], with any strides. Ranks 3 and 4 have batch axes in front, where an extent of 1 or a
/// missing axis broadcasts. B is a `View`, `PackedWeights`, `QuantizedWeights` or `Weights`.
///
/// | A                 | B                           | C        | options                |
/// |-------------------|-----------------------------|----------|------------------------|
/// | float or double   | the same                    | the same | MatmulOptions          |
/// | float or B's type | bfloat16 or float16         | float    | MatmulOptions<float>   |
/// | float             | QuantizedWeights or Weights | float    | MatmulOptions<float>   |
/// | uint8_t or int8_t | int8_t                      | int32_t  | ZeroPointOptions       |
/// | uint8_t or int8_t | int8_t                      | float    | IntegerMatmulOptions   |
///
/// `dispatcher` is a `Dispatcher` or a `RuntimeDispatcher`, and may be left out:
///
///     matmul(view(a, {m, k}), view(b, {k, n}), view(c, {m, n}), {.activation = Activation::Relu});
///
/// Throws `Error`, before it writes, if the extents disagree or C overlaps an input.
template <detail::AnyDispatcher D, class A, std::size_t RankA, detail::AnyRhs B, class C,
          std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const B& b, const View<C, RankC>& c,
            const detail::MatmulOptionsFor<detail::ElementOf<B>, C>& options = {}) {
  detail::run_matmul(dispatcher, a, b, c, options);
}

/// `matmul` on static extents. A tiny product then has no loop bounds, strides or plan left to run
/// time.
template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
requires detail::RealOperands<A, B, T>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c) {
  detail::run_static_matmul<M, N, K, T>(dispatcher, a.data(), b.data(), c.data());
}

/// `matmul` on static extents, with options.
template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
requires detail::RealOperands<A, B, T>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c,
                                          const detail::MatmulOptionsFor<B, T>& options) {
  detail::run_static_matmul<M, N, K, T>(dispatcher, a.data(), b.data(), c.data(), options);
}

/// `matmul` with the default dispatcher, `Dispatcher<Config{}>`.
template <detail::AnyView A, detail::AnyRhs B, detail::AnyView C>
[[gnu::always_inline]] inline void matmul(const A& a, const B& b, const C& c) {
  matmul(Dispatcher<>{}, a, b, c);
}

/// `matmul` with the default dispatcher, and with options.
template <detail::AnyView A, detail::AnyRhs B, detail::AnyView C>
[[gnu::always_inline]] inline void matmul(
    const A& a, const B& b, const C& c,
    const detail::MatmulOptionsFor<detail::ElementOf<B>, typename C::element_type>& options) {
  matmul(Dispatcher<>{}, a, b, c, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(matmul, KDISPATCH_ARGUMENT(a, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(b, detail::SomeViewOrWeights),
                               KDISPATCH_ARGUMENT(c, detail::SomeView<>),
                               const QuantizedMatmulOptions& = {});

}  // namespace kdispatch

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
