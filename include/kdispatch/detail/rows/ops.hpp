// The entry points of softmax, the norms, `activate`, `add` and `multiply`. Each checks its
// arguments and says which entry of `RowKernels` to call. They share one driver, `run_rows`, which
// does the planning, threading and logging.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/rows/run.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

template <class D, class X, class Y>
void run_softmax(const Call<D>& call, const X& x, const Y& y) {
  check_row_op("softmax", x, y);
  const auto kernel = [](const auto& table, const auto& in, auto* out, Index count) {
    table.softmax(in[0], out, count);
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
      if (!table.layer_norm(in[0], in[1], in[2], out, count, epsilon))
        common::layer_norm<T>(in[0], in[1], in[2], out, count, epsilon);
    } else if (!table.rms_norm(in[0], in[1], out, count, epsilon)) {
      common::rms_norm<T>(in[0], in[1], out, count, epsilon);
    }
  }
};

/// The parameters are gamma and, for layer norm, beta: a value for each column.
template <OpKind Kind, class D, class X, class T, std::size_t Rank, class... Parameters>
void run_norm(const Call<D>& call, double epsilon, const X& x, const View<T, Rank>& y,
              const Parameters&... parameters) {
  const char* const op = name_of(Kind, op_kind_names).data();
  check_row_op(op, x, y);
  check_epsilon(op, "epsilon", epsilon);
  const char* name = "gamma";
  ((check_extents(op, name, parameters, {y.extents()[Rank - 1]}),
    check_apart(op, "y", y, name, parameters), name = "beta"),
   ...);
  run_rows<Kind>(call, y, NormKernel<Kind>{epsilon}, x,
                 broadcast(op, name, parameters, y.extents())...);
}

template <class D, class X, class T, std::size_t Rank>
void run_activate(const Call<D>& call, const X& x, const View<T, Rank>& y, Activation kind,
                  double negative_slope) {
  check_row_op("activate", x, y);
  const auto activation = checked_activator<T>("activate", {kind, static_cast<T>(negative_slope)});
  const auto kernel = [=](const auto& table, const auto& in, auto* out, Index count) {
    table.activate(in[0], out, count, activation);
  };
  run_rows<OpKind::Activate>(call, y, kernel, x);
}

/// `Kind` is `Add` or `Multiply`.
template <OpKind Kind, class D, class A, class B, class Y>
void run_arithmetic(const Call<D>& call, const A& a, const B& b, const Y& y) {
  const char* const op = name_of(Kind, op_kind_names).data();
  check_writable(op, "y", y);
  const auto checked = [&](const char* name, const auto& operand) {
    const auto stretched = broadcast(op, name, operand, y.extents());
    check_apart_or_same(op, "y", y, name, stretched);
    return stretched;
  };
  const auto kernel = [](const auto& table, const auto& in, auto* out, Index count) {
    (Kind == OpKind::Add ? table.add : table.multiply)(in[0], in[1], out, count);
  };
  run_rows<Kind>(call, y, kernel, checked("a", a), checked("b", b));
}

}  // namespace kdispatch::detail
