// Row kernels work along the last axis of views of any rank. The output may be exactly an input.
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

/// The options of `layer_norm` and `rms_norm`.
struct NormOptions {
  /// Added to the variance, or to the mean square.
  double epsilon = 1e-5;
};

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

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, along the last axis. `y` may be
/// exactly `x`.
template <detail::AnyDispatcher D, class X, class G, class B, class T, std::size_t Rank>
void layer_norm(const D& dispatcher, const View<X, Rank>& x, const View<G, 1>& gamma,
                const View<B, 1>& beta, const View<T, Rank>& y, const NormOptions& options = {}) {
  detail::run_norm<OpKind::LayerNorm>(detail::Call(dispatcher), options.epsilon, x, y, gamma, beta);
}

/// y = x / sqrt(mean(x * x) + epsilon) * gamma, along the last axis. `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, class G, class T, std::size_t Rank>
void rms_norm(const D& dispatcher, const View<X, Rank>& x, const View<G, 1>& gamma,
              const View<T, Rank>& y, const NormOptions& options = {}) {
  detail::run_norm<OpKind::RmsNorm>(detail::Call(dispatcher), options.epsilon, x, y, gamma);
}

/// y = activation(x), element by element. `y` may be exactly `x`.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void activate(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
              Activation activation, const ActivateOptions& options = {}) {
  detail::run_activate(detail::Call(dispatcher), x, y, activation, options.negative_slope);
}

/// y = a + b. An input broadcasts along its axes of extent 1 and the leading axes that it lacks.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t Rank>
void add(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
         const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Add>(detail::Call(dispatcher), a, b, y);
}

/// y = a * b, element by element. The inputs broadcast as in `add`.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t Rank>
void multiply(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
              const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Multiply>(detail::Call(dispatcher), a, b, y);
}

/// `softmax` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void softmax(const View<X, Rank>& x, const View<T, Rank>& y) {
  softmax(Dispatcher<>{}, x, y);
}

/// `layer_norm` with the default dispatcher.
template <class X, class G, class B, class T, std::size_t Rank>
void layer_norm(const View<X, Rank>& x, const View<G, 1>& gamma, const View<B, 1>& beta,
                const View<T, Rank>& y, const NormOptions& options = {}) {
  layer_norm(Dispatcher<>{}, x, gamma, beta, y, options);
}

/// `rms_norm` with the default dispatcher.
template <class X, class G, class T, std::size_t Rank>
void rms_norm(const View<X, Rank>& x, const View<G, 1>& gamma, const View<T, Rank>& y,
              const NormOptions& options = {}) {
  rms_norm(Dispatcher<>{}, x, gamma, y, options);
}

/// `activate` with the default dispatcher.
template <class X, class T, std::size_t Rank>
void activate(const View<X, Rank>& x, const View<T, Rank>& y, Activation activation,
              const ActivateOptions& options = {}) {
  activate(Dispatcher<>{}, x, y, activation, options);
}

/// `add` with the default dispatcher.
template <class A, std::size_t RankA, class B, std::size_t RankB, class T, std::size_t Rank>
void add(const View<A, RankA>& a, const View<B, RankB>& b, const View<T, Rank>& y) {
  add(Dispatcher<>{}, a, b, y);
}

/// `multiply` with the default dispatcher.
template <class A, std::size_t RankA, class B, std::size_t RankB, class T, std::size_t Rank>
void multiply(const View<A, RankA>& a, const View<B, RankB>& b, const View<T, Rank>& y) {
  multiply(Dispatcher<>{}, a, b, y);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(softmax, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(layer_norm, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(gamma, detail::SomeView<1>),
                               KDISPATCH_ARGUMENT(beta, detail::SomeView<1>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), const NormOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(rms_norm, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(gamma, detail::SomeView<1>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), const NormOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(activate, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>), Activation,
                               const ActivateOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(add, KDISPATCH_ARGUMENT(a, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(multiply, KDISPATCH_ARGUMENT(a, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));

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
