// Pooling over [batch, channels, height, width], with any strides.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>

#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/conv/pool.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/pool_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The extents of a pooling's output, from those of its input.
inline std::array<Index, 4> pool2d_output_extents(const std::array<Index, 4>& x,
                                                  const PoolOptions& options = {}) {
  return detail::pooled_extents(x, options);
}

/// A NaN in a window is its maximum.
template <detail::AnyDispatcher D>
void max_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  detail::run_pool<OpKind::MaxPool>(detail::Call(dispatcher), x, y, options);
}

template <detail::AnyDispatcher D>
void average_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  detail::run_pool<OpKind::AveragePool>(detail::Call(dispatcher), x, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void max_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  max_pool2d(D{}, x, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void average_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  average_pool2d(D{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(max_pool2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const PoolOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(average_pool2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const PoolOptions& = {});

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
