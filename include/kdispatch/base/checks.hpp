// The argument checks that the ops share.
#pragma once

#include <bit>
#include <cmath>
#include <optional>
#include <type_traits>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/base/overlap.hpp"

namespace kdispatch::detail {

/// True if `Input` is `T` or `const T`.
template <class Input, class T>
concept InputOf = std::same_as<std::remove_const_t<Input>, T>;

template <class T, std::size_t Rank>
void check_extents(const char* op, const char* name, const View<T, Rank>& view,
                   const Indices<Rank>& expected) {
  bool same = true;
  for (std::size_t axis = 0; axis < Rank; ++axis) same &= view.extents()[axis] == expected[axis];
  if (!same) {
    fail(op, ": ", name, " has extents ", listed(view.extents()), ", expected ", listed(expected));
  }
}

template <class T, std::size_t Rank>
void check_writable(const char* op, const char* name, const View<T, Rank>& output) {
  static_assert(!std::is_const_v<T>, "kdispatch: the output must be a view of mutable elements");
  if (overlaps_itself(output)) {
    fail(op, ": ", name, " overlaps itself: extents ", listed(output.extents()), ", strides ",
         listed(output.strides()));
  }
}

/// `input` is a view or an optional one.
template <class Output, class Input>
void check_apart(const char* op, const char* output_name, const Output& output,
                 const char* input_name, const Input& input) {
  if constexpr (requires { input.has_value(); }) {
    if (input) check_apart(op, output_name, output, input_name, *input);
  } else if (overlap(output, input)) {
    fail(op, ": ", output_name, " overlaps ", input_name);
  }
}

/// Checks an optional operand, such as a bias, that has a value for each of the output's `count`
/// columns or channels. Returns it as a matrix whose rows are all the same.
template <class T, class Output>
Matrix<const T> checked_columns(const char* op, const char* name,
                                const std::optional<View<const T, 1>>& values,
                                const char* output_name, const Output& output, Index count) {
  if (!values) return {};
  check_extents(op, name, *values, {count});
  check_apart(op, output_name, output, name, *values);
  return {values->data(), 0, count > 1 ? values->strides()[0] : 1};
}

/// For ops that may run in place.
template <class Output, class Input>
void check_apart_or_same(const char* op, const char* output_name, const Output& output,
                         const char* input_name, const Input& input) {
  if (!coincide(output, input) && overlap(output, input)) {
    fail(op, ": ", output_name, " overlaps ", input_name, " without being the same view");
  }
}

template <class X, class T, std::size_t Rank>
void check_row_op(const char* op, const View<X, Rank>& x, const View<T, Rank>& y) {
  check_extents(op, "y", y, x.extents());
  check_writable(op, "y", y);
  check_apart_or_same(op, "y", y, "x", x);
}

inline void check_epsilon(const char* op, const char* name, double epsilon) {
  if (!(epsilon >= 0) || std::isinf(epsilon))
    fail(op, ": ", name, " is ", epsilon, ", expected a finite number that is not negative");
}

/// `Dependent` is any template argument of the caller, so that only a program that makes the call
/// fails to compile.
template <class Dependent>
constexpr void check_little_endian() {
  static_assert(std::endian::native == std::endian::little || sizeof(Dependent) == 0,
                "kdispatch: quantized, imported and saved weights need a little-endian machine");
}

/// Returns the last two axes as a matrix. The stride of an axis of extent 1 is never used, so it is
/// normalised to 1.
template <class T, std::size_t Rank>
Matrix<T> matrix_of(const View<T, Rank>& view) {
  const auto stride = [&](std::size_t axis) {
    return view.extents()[axis] > 1 ? view.strides()[axis] : 1;
  };
  return {view.data(), stride(Rank - 2), stride(Rank - 1)};
}

/// `view` with axes of extent 1 put in front.
template <std::size_t To, class T, std::size_t Rank>
constexpr View<T, To> with_rank(const View<T, Rank>& view) {
  static_assert(Rank <= To, "kdispatch: this view has too many axes");
  Indices<To> extents{};
  Indices<To> strides{};
  for (std::size_t axis = 0; axis < To; ++axis) {
    extents[axis] = axis + Rank < To ? 1 : view.extents()[axis + Rank - To];
    strides[axis] = axis + Rank < To ? 0 : view.strides()[axis + Rank - To];
  }
  return {Unchecked{}, view.data(), extents, strides};
}

/// `view` stretched to `extents` along its axes of extent 1 and those that it lacks.
template <class T, std::size_t Rank, std::size_t To>
View<const T, To> broadcast(const char* op, const char* name, const View<T, Rank>& view,
                            const Indices<To>& extents) {
  const View<T, To> lifted = with_rank<To>(view);
  Indices<To> strides = lifted.strides();
  for (std::size_t axis = 0; axis < To; ++axis) {
    if (lifted.extents()[axis] == 1) {
      strides[axis] = 0;
    } else if (lifted.extents()[axis] != extents[axis]) {
      fail(op, ": ", name, " has extents ", listed(view.extents()), ", which do not broadcast to ",
           listed(extents));
    }
  }
  return {Unchecked{}, view.data(), extents, strides};
}

}  // namespace kdispatch::detail
