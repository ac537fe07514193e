// Softmax, activations and `top_k`, on views of any rank.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/rows/ops.hpp"
#include "kdispatch/detail/rows/top_k.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The options of `activate`.
struct ActivateOptions {
  /// For `LeakyRelu`.
  double negative_slope = detail::usual_negative_slope<double>;
};

/// Softmax along the last axis. An element of -inf gives 0, and a row of them gives zeros. `y` may
/// be exactly `x`.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void softmax(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y) {
  detail::run_softmax(detail::Call(dispatcher), x, y);
}

/// y = activation(x), element by element. `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void activate(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
              Activation activation, const ActivateOptions& options = {}) {
  detail::run_activate(detail::Call(dispatcher), x, y, activation, options.negative_slope);
}

/// `softmax` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void softmax(const View<X, Rank>& x, const View<T, Rank>& y) {
  softmax(Dispatcher<>{}, x, y);
}

/// `activate` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void activate(const View<X, Rank>& x, const View<T, Rank>& y, Activation activation,
              const ActivateOptions& options = {}) {
  activate(Dispatcher<>{}, x, y, activation, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(softmax, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(activate, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), Activation,
                               const ActivateOptions& = {});

/// The largest scores along the last axis, and their places: as many as the outputs hold. The
/// largest comes first, and the lower place on a tie. NaN ranks above everything.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void top_k(const D& dispatcher, const View<X, Rank>& scores, const View<T, Rank>& values,
           const View<std::int64_t, Rank>& indices) {
  detail::run_top_k(detail::Call(dispatcher), scores, values, indices);
}

/// `top_k` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void top_k(const View<X, Rank>& scores, const View<T, Rank>& values,
           const View<std::int64_t, Rank>& indices) {
  top_k(Dispatcher<>{}, scores, values, indices);
}

}  // namespace kdispatch
