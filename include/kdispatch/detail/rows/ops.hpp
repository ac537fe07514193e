// The entry points of softmax, the norms, `activate` and arithmetic. Each checks its
// arguments and says which entry of `RowKernels` to call. They share one driver, `run_rows`, which
// does the planning, threading and logging.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/rows/run.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// A number as a view of one element, which broadcasts to any extents.
template <class T>
class Constant : public View<const T, 1> {
 public:
  explicit Constant(T value) : View<const T, 1>(Unchecked{}, &value_, {1}, {0}), value_(value) {}
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;

 private:
  T value_;
};

/// The view of an operand that may be a number. `T` is the output's element.
template <class T, class X, std::size_t Rank>
View<X, Rank> operand(const View<X, Rank>& view) {
  return view;
}
template <class T, class Number>
requires std::is_arithmetic_v<Number>
auto operand(Number number) { return Constant<std::remove_const_t<T>>(static_cast<T>(number)); }

template <class Given>
concept ViewOrNumber = requires(const Given& given) {
  detail::operand<float>(given);
};

template <class D, class X, class Y>
void run_softmax(const Call<D>& call, const X& x, const Y& y) {
  check_row_op("softmax", x, y);
  const auto kernel = [](const auto& table, const auto& in, auto* out, Index count) {
    table.softmax(in[0].data, out, count);
  };
  run_rows<OpKind::Softmax>(call, y, kernel, x);
}

/// Normalises one row. The scalar form takes over if the table's kernel declines the row.
template <OpKind Kind>
struct NormKernel {
  double epsilon;

  template <class T>
  void operator()(const RowKernels<T>& table, const auto& in, T* out, Index count) const {
    if constexpr (Kind == OpKind::LayerNorm) {
      if (!table.layer_norm(in[0].data, in[1], in[2], out, count, epsilon))
        common::layer_norm<T>(in[0].data, in[1], in[2], out, count, epsilon);
    } else if (!table.rms_norm(in[0].data, in[1], out, count, epsilon)) {
      common::rms_norm<T>(in[0].data, in[1], out, count, epsilon);
    }
  }
};

/// The parameters are gamma and, for layer norm, beta. They broadcast.
template <OpKind Kind, class D, class X, class T, std::size_t Rank, class... Parameters>
void run_norm(const Call<D>& call, double epsilon, const X& x, const View<T, Rank>& y,
              const Parameters&... parameters) {
  const char* const op = name_of(Kind, op_kind_names).data();
  check_row_op(op, x, y);
  check_epsilon(op, "epsilon", epsilon);
  const auto checked = [&](const char* name, const auto& parameter) {
    check_apart(op, "y", y, name, parameter);
    return broadcast(op, name, parameter, y.extents());
  };
  const auto run = [&](const auto& gamma, const auto&... beta) {
    run_rows<Kind>(call, y, NormKernel<Kind>{epsilon}, x, checked("gamma", gamma),
                   checked("beta", beta)...);
  };
  run(parameters...);
}

/// A sum of squares is their mean times the length, so `l2_norm` is an RMS norm.
template <class D, class X, class T, std::size_t Rank>
void run_l2_norm(const Call<D>& call, double epsilon, const X& x, const View<T, Rank>& y) {
  check_epsilon("l2_norm", "epsilon", epsilon);
  const double length = volume(std::max<Index>(y.extents()[Rank - 1], 1));
  run_norm<OpKind::L2Norm>(call, epsilon / length, x, y, operand<T>(1 / std::sqrt(length)));
}

template <class D, class X, class T, std::size_t Rank>
void run_activate(const Call<D>& call, const X& x, const View<T, Rank>& y, Activation kind,
                  double negative_slope) {
  check_row_op("activate", x, y);
  const auto activation = checked_activator<T>("activate", {kind, static_cast<T>(negative_slope)});
  const auto kernel = [=](const auto& table, const auto& in, auto* out, Index count) {
    table.activate(in[0].data, out, count, activation);
  };
  run_rows<OpKind::Activate>(call, y, kernel, x);
}

/// `Kind` is `Add`, `Subtract`, `Multiply` or `Divide`.
template <OpKind Kind, class D, class A, class B, class Y>
void run_arithmetic(const Call<D>& call, const A& a, const B& b, const Y& y) {
  const char* const op = name_of(Kind, op_kind_names).data();
  check_writable(op, "y", y);
  const auto checked = [&](const char* name, const auto& input) {
    const auto stretched = broadcast(op, name, input, y.extents());
    check_apart_or_same(op, "y", y, name, stretched);
    return stretched;
  };
  const auto kernel = [](const auto& table, const auto& in, auto* out, Index count) {
    if constexpr (Kind == OpKind::Add) table.add(in[0], in[1], out, count);
    if constexpr (Kind == OpKind::Subtract) table.subtract(in[0], in[1], out, count);
    if constexpr (Kind == OpKind::Multiply) table.multiply(in[0], in[1], out, count);
    if constexpr (Kind == OpKind::Divide) table.divide(in[0], in[1], out, count);
  };
  run_rows<Kind>(call, y, kernel, checked("a", a), checked("b", b));
}

}  // namespace kdispatch::detail
