// Arithmetic, element by element. An input is a view or a number. A view broadcasts along its axes
// of extent 1 and the leading axes that it lacks.
#pragma once

#include <cstddef>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/rows/ops.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// y = a + b. Each input is a number, or a view that broadcasts. `y` may be exactly an input.
template <detail::AnyDispatcher D, detail::ViewOrNumber A, detail::ViewOrNumber B, class T,
          std::size_t Rank>
void add(const D& dispatcher, const A& a, const B& b, const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Add>(detail::Call(dispatcher), detail::operand<T>(a),
                                      detail::operand<T>(b), y);
}

/// `add` with the default dispatcher.
template <detail::ViewOrNumber A, detail::ViewOrNumber B, class T, std::size_t Rank>
void add(const A& a, const B& b, const View<T, Rank>& y) {
  add(Dispatcher<>{}, a, b, y);
}

/// y = a - b. The inputs are as in `add`.
template <detail::AnyDispatcher D, detail::ViewOrNumber A, detail::ViewOrNumber B, class T,
          std::size_t Rank>
void subtract(const D& dispatcher, const A& a, const B& b, const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Subtract>(detail::Call(dispatcher), detail::operand<T>(a),
                                           detail::operand<T>(b), y);
}

/// `subtract` with the default dispatcher.
template <detail::ViewOrNumber A, detail::ViewOrNumber B, class T, std::size_t Rank>
void subtract(const A& a, const B& b, const View<T, Rank>& y) {
  subtract(Dispatcher<>{}, a, b, y);
}

/// y = a * b. The inputs are as in `add`.
template <detail::AnyDispatcher D, detail::ViewOrNumber A, detail::ViewOrNumber B, class T,
          std::size_t Rank>
void multiply(const D& dispatcher, const A& a, const B& b, const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Multiply>(detail::Call(dispatcher), detail::operand<T>(a),
                                           detail::operand<T>(b), y);
}

/// `multiply` with the default dispatcher.
template <detail::ViewOrNumber A, detail::ViewOrNumber B, class T, std::size_t Rank>
void multiply(const A& a, const B& b, const View<T, Rank>& y) {
  multiply(Dispatcher<>{}, a, b, y);
}

/// y = a / b. The inputs are as in `add`.
template <detail::AnyDispatcher D, detail::ViewOrNumber A, detail::ViewOrNumber B, class T,
          std::size_t Rank>
void divide(const D& dispatcher, const A& a, const B& b, const View<T, Rank>& y) {
  detail::run_arithmetic<OpKind::Divide>(detail::Call(dispatcher), detail::operand<T>(a),
                                         detail::operand<T>(b), y);
}

/// `divide` with the default dispatcher.
template <detail::ViewOrNumber A, detail::ViewOrNumber B, class T, std::size_t Rank>
void divide(const A& a, const B& b, const View<T, Rank>& y) {
  divide(Dispatcher<>{}, a, b, y);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(add, KDISPATCH_ARGUMENT(a, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(subtract, KDISPATCH_ARGUMENT(a, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(multiply, KDISPATCH_ARGUMENT(a, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));
KDISPATCH_NAME_WRONG_ARGUMENTS(divide, KDISPATCH_ARGUMENT(a, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(b, detail::SomeView<>, double),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>));

}  // namespace kdispatch
