// The sum, the mean and the maximum along one axis of a view.
#pragma once

#include <cstddef>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/rows/reduce.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The options of `reduce_sum`, `reduce_mean` and `reduce_max`.
struct ReduceOptions {
  /// The axis of x that is reduced. A negative one counts from the end.
  Index axis = -1;
};

/// The sum along an axis. `y` lacks that axis, or has an extent of 1 there.
template <detail::AnyDispatcher D, class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_sum(const D& dispatcher, const View<X, Rank>& x, const View<T, RankY>& y,
                const ReduceOptions& options = {}) {
  detail::run_reduce(detail::Call(dispatcher), detail::Reduction::Sum, x, y, options.axis);
}

/// `reduce_sum` with the default dispatcher.
template <class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_sum(const View<X, Rank>& x, const View<T, RankY>& y,
                const ReduceOptions& options = {}) {
  reduce_sum(Dispatcher<>{}, x, y, options);
}

/// The mean along an axis, which must not be empty. `y` is as in `reduce_sum`.
template <detail::AnyDispatcher D, class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_mean(const D& dispatcher, const View<X, Rank>& x, const View<T, RankY>& y,
                 const ReduceOptions& options = {}) {
  detail::run_reduce(detail::Call(dispatcher), detail::Reduction::Mean, x, y, options.axis);
}

/// `reduce_mean` with the default dispatcher.
template <class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_mean(const View<X, Rank>& x, const View<T, RankY>& y,
                 const ReduceOptions& options = {}) {
  reduce_mean(Dispatcher<>{}, x, y, options);
}

/// The maximum along an axis, which must not be empty. It is NaN if any element is. `y` is as in
/// `reduce_sum`.
template <detail::AnyDispatcher D, class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_max(const D& dispatcher, const View<X, Rank>& x, const View<T, RankY>& y,
                const ReduceOptions& options = {}) {
  detail::run_reduce(detail::Call(dispatcher), detail::Reduction::Max, x, y, options.axis);
}

/// `reduce_max` with the default dispatcher.
template <class X, std::size_t Rank, class T, std::size_t RankY>
void reduce_max(const View<X, Rank>& x, const View<T, RankY>& y,
                const ReduceOptions& options = {}) {
  reduce_max(Dispatcher<>{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(reduce_sum, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>),
                               const ReduceOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(reduce_mean, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>),
                               const ReduceOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(reduce_max, KDISPATCH_ARGUMENT(x, detail::SomeView<>),
                               KDISPATCH_ARGUMENT(y, detail::SomeView<>),
                               const ReduceOptions& = {});

}  // namespace kdispatch
