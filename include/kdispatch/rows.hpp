// Row kernels work along the last axis of views of any rank. The output may be exactly an input.
#pragma once

#include <cmath>
#include <type_traits>

#include "kdispatch/activation.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/rows/run.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

struct NormOptions {
  /// Added to the variance, or to the mean square.
  double epsilon = 1e-5;
};

namespace detail {

/// A vector with a value for each column, repeated for each row of `y`.
template <class P, class T, std::size_t Rank>
auto checked_row_parameter(const char* op, const char* name, const View<P, 1>& parameter,
                           const View<T, Rank>& y) {
  check_extents(op, name, parameter, {y.extents()[Rank - 1]});
  check_apart(op, "y", y, name, parameter);
  return broadcast(op, name, parameter, y.extents());
}

template <class T>
T checked_epsilon(const char* op, const NormOptions& options) {
  if (!(options.epsilon >= 0) || std::isinf(options.epsilon)) {
    fail(op, ": epsilon is ", options.epsilon, ", expected a finite number that is not negative");
  }
  return static_cast<T>(options.epsilon);
}

template <class X, std::size_t RankX, class T, std::size_t Rank>
auto checked_operand(const char* op, const char* name, const View<X, RankX>& operand,
                     const View<T, Rank>& y) {
  const auto stretched = broadcast(op, name, operand, y.extents());
  check_apart_or_same(op, "y", y, name, stretched);
  return stretched;
}

}  // namespace detail

/// An element of -inf gives 0, and a row of them gives zeros.
template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void softmax(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y) {
  detail::check_row_op("softmax", x, y);
  const auto kernel = [](const auto& table, const auto& in, T* out, Index count) {
    table.softmax(in[0], out, count);
  };
  detail::run_rows<OpKind::Softmax>(dispatcher, y, kernel, x);
}

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta
template <detail::AnyDispatcher D, class X, class G, class B, class T, std::size_t Rank>
void layer_norm(const D& dispatcher, const View<X, Rank>& x, const View<G, 1>& gamma,
                const View<B, 1>& beta, const View<T, Rank>& y, const NormOptions& options = {}) {
  constexpr const char* op = "layer_norm";
  detail::check_row_op(op, x, y);
  const T epsilon = detail::checked_epsilon<T>(op, options);
  const auto kernel = [=](const auto& table, const auto& in, T* out, Index count) {
    table.layer_norm(in[0], in[1], in[2], out, count, epsilon);
  };
  detail::run_rows<OpKind::LayerNorm>(dispatcher, y, kernel, x,
                                      detail::checked_row_parameter(op, "gamma", gamma, y),
                                      detail::checked_row_parameter(op, "beta", beta, y));
}

/// y = x / sqrt(mean(x * x) + epsilon) * gamma
template <detail::AnyDispatcher D, class X, class G, class T, std::size_t Rank>
void rms_norm(const D& dispatcher, const View<X, Rank>& x, const View<G, 1>& gamma,
              const View<T, Rank>& y, const NormOptions& options = {}) {
  constexpr const char* op = "rms_norm";
  detail::check_row_op(op, x, y);
  const T epsilon = detail::checked_epsilon<T>(op, options);
  const auto kernel = [=](const auto& table, const auto& in, T* out, Index count) {
    table.rms_norm(in[0], in[1], out, count, epsilon);
  };
  detail::run_rows<OpKind::RmsNorm>(dispatcher, y, kernel, x,
                                    detail::checked_row_parameter(op, "gamma", gamma, y));
}

template <detail::AnyDispatcher D, class X, class T, std::size_t Rank>
void activate(const D& dispatcher, const View<X, Rank>& x, const View<T, Rank>& y,
              Activation activation) {
  detail::check_row_op("activate", x, y);
  detail::check_activation("activate", activation);
  const auto kernel = [=](const auto& table, const auto& in, T* out, Index count) {
    table.activate(in[0], out, count, activation);
  };
  detail::run_rows<OpKind::Activate>(dispatcher, y, kernel, x);
}

/// y = a + b. An input broadcasts along its axes of extent 1 and the leading axes that it lacks.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t Rank>
void add(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
         const View<T, Rank>& y) {
  detail::check_writable("add", "y", y);
  const auto kernel = [](const auto& table, const auto& in, T* out, Index count) {
    table.add(in[0], in[1], out, count);
  };
  detail::run_rows<OpKind::Add>(dispatcher, y, kernel, detail::checked_operand("add", "a", a, y),
                                detail::checked_operand("add", "b", b, y));
}

/// y = a * b, element by element. The inputs broadcast as in `add`.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t Rank>
void multiply(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
              const View<T, Rank>& y) {
  detail::check_writable("multiply", "y", y);
  const auto kernel = [](const auto& table, const auto& in, T* out, Index count) {
    table.multiply(in[0], in[1], out, count);
  };
  detail::run_rows<OpKind::Multiply>(dispatcher, y, kernel,
                                     detail::checked_operand("multiply", "a", a, y),
                                     detail::checked_operand("multiply", "b", b, y));
}

// Without a dispatcher, a call uses `Dispatcher<Config{}>`.

template <class X, class T, std::size_t Rank>
void softmax(const View<X, Rank>& x, const View<T, Rank>& y) {
  softmax(Dispatcher<>{}, x, y);
}

template <class X, class G, class B, class T, std::size_t Rank>
void layer_norm(const View<X, Rank>& x, const View<G, 1>& gamma, const View<B, 1>& beta,
                const View<T, Rank>& y, const NormOptions& options = {}) {
  layer_norm(Dispatcher<>{}, x, gamma, beta, y, options);
}

template <class X, class G, class T, std::size_t Rank>
void rms_norm(const View<X, Rank>& x, const View<G, 1>& gamma, const View<T, Rank>& y,
              const NormOptions& options = {}) {
  rms_norm(Dispatcher<>{}, x, gamma, y, options);
}

template <class X, class T, std::size_t Rank>
void activate(const View<X, Rank>& x, const View<T, Rank>& y, Activation activation) {
  activate(Dispatcher<>{}, x, y, activation);
}

template <class A, std::size_t RankA, class B, std::size_t RankB, class T, std::size_t Rank>
void add(const View<A, RankA>& a, const View<B, RankB>& b, const View<T, Rank>& y) {
  add(Dispatcher<>{}, a, b, y);
}

template <class A, std::size_t RankA, class B, std::size_t RankB, class T, std::size_t Rank>
void multiply(const View<A, RankA>& a, const View<B, RankB>& b, const View<T, Rank>& y) {
  multiply(Dispatcher<>{}, a, b, y);
}

}  // namespace kdispatch
