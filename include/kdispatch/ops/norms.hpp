// Norms along the last axis of views of any rank. The output may be exactly the input.
#pragma once

#include <cstddef>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/rows/ops.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The options of `layer_norm` and `rms_norm`.
struct NormOptions {
  /// Added to the variance, or to the mean square.
  double epsilon = 1e-5;
};

/// The options of `l2_norm`.
struct L2NormOptions {
  /// Added to the sum of squares.
  double epsilon = 1e-12;
};

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, along the last axis. `gamma` and
/// `beta` are numbers, or views that broadcast as in `add`. `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, detail::ViewOrNumber G, detail::ViewOrNumber B, class T,
          std::size_t Rank>
void layer_norm(const D& dispatcher, const View<X, Rank>& x, const G& gamma, const B& beta,
                const View<T, Rank>& y, const NormOptions& options = {}) {
  detail::run_norm<OpKind::LayerNorm>(detail::Call(dispatcher), options.epsilon, x, y,
                                      detail::operand<T>(gamma), detail::operand<T>(beta));
}

/// `layer_norm` with the default dispatcher.
template <class X, detail::ViewOrNumber G, detail::ViewOrNumber B, class T, std::size_t Rank>
void layer_norm(const View<X, Rank>& x, const G& gamma, const B& beta, const View<T, Rank>& y,
                const NormOptions& options = {}) {
  layer_norm(Dispatcher<>{}, x, gamma, beta, y, options);
}

/// `layer_norm` without beta.
template <detail::AnyDispatcher D, class X, detail::ViewOrNumber G, class T, std::size_t Rank>
void layer_norm(const D& dispatcher, const View<X, Rank>& x, const G& gamma, const View<T, Rank>& y,
                const NormOptions& options = {}) {
  layer_norm(dispatcher, x, gamma, 0, y, options);
}

/// `layer_norm` without beta, and with the default dispatcher.
template <class X, detail::ViewOrNumber G, class T, std::size_t Rank>
void layer_norm(const View<X, Rank>& x, const G& gamma, const View<T, Rank>& y,
                const NormOptions& options = {}) {
  layer_norm(Dispatcher<>{}, x, gamma, y, options);
}

/// `layer_norm` without gamma or beta.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void layer_norm(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
                const NormOptions& options = {}) {
  layer_norm(dispatcher, x, 1, 0, y, options);
}

/// `layer_norm` without gamma or beta, and with the default dispatcher.
template <class X, class T, std::size_t Rank>
void layer_norm(const View<X, Rank>& x, const View<T, Rank>& y, const NormOptions& options = {}) {
  layer_norm(Dispatcher<>{}, x, y, options);
}

/// y = x / sqrt(mean(x * x) + epsilon) * gamma, along the last axis. `gamma` is as in `layer_norm`.
/// `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, detail::ViewOrNumber G, class T, std::size_t Rank>
void rms_norm(const D& dispatcher, const View<X, Rank>& x, const G& gamma, const View<T, Rank>& y,
              const NormOptions& options = {}) {
  detail::run_norm<OpKind::RmsNorm>(detail::Call(dispatcher), options.epsilon, x, y,
                                    detail::operand<T>(gamma));
}

/// `rms_norm` with the default dispatcher.
template <class X, detail::ViewOrNumber G, class T, std::size_t Rank>
void rms_norm(const View<X, Rank>& x, const G& gamma, const View<T, Rank>& y,
              const NormOptions& options = {}) {
  rms_norm(Dispatcher<>{}, x, gamma, y, options);
}

/// `rms_norm` without gamma.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void rms_norm(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
              const NormOptions& options = {}) {
  rms_norm(dispatcher, x, 1, y, options);
}

/// `rms_norm` without gamma, and with the default dispatcher.
template <class X, class T, std::size_t Rank>
void rms_norm(const View<X, Rank>& x, const View<T, Rank>& y, const NormOptions& options = {}) {
  rms_norm(Dispatcher<>{}, x, y, options);
}

/// y = x / sqrt(sum(x * x) + epsilon), along the last axis. `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void l2_norm(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
             const L2NormOptions& options = {}) {
  detail::run_l2_norm(detail::Call(dispatcher), options.epsilon, x, y);
}

/// `l2_norm` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void l2_norm(const View<X, Rank>& x, const View<T, Rank>& y, const L2NormOptions& options = {}) {
  l2_norm(Dispatcher<>{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(layer_norm, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(gamma, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(beta, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), const NormOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(rms_norm, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(gamma, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), const NormOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(l2_norm, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>),
                               const L2NormOptions& = {});

}  // namespace kdispatch
