// Pooling, group norm and resizing, on [batch, channels, height, width] with any strides.
#pragma once

#include <array>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/detail/conv/pool.hpp"
#include "kdispatch/detail/images/group_norm.hpp"
#include "kdispatch/detail/images/resize.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/image_options.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The extents of a pooling's output, from those of its input.
inline std::array<Index, 4> pool2d_output_extents(const std::array<Index, 4>& x,
                                                  const PoolOptions& options = {}) {
  return detail::pooled_extents(x, options);
}

/// The maximum of each window of [batch, channels, height, width]. A NaN in a window is its
/// maximum.
template <detail::AnyDispatcher D>
void max_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  detail::run_pool<OpKind::MaxPool>(detail::Call(dispatcher), x, y, options);
}

/// The mean of each window of [batch, channels, height, width].
template <detail::AnyDispatcher D>
void average_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  detail::run_pool<OpKind::AveragePool>(detail::Call(dispatcher), x, y, options);
}

/// `max_pool2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void max_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  max_pool2d(D{}, x, y, options);
}

/// `average_pool2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void average_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  average_pool2d(D{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(max_pool2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const PoolOptions& = {});
KDISPATCH_NAME_WRONG_ARGUMENTS(average_pool2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const PoolOptions& = {});

/// y = activation((x - mean) / sqrt(variance + epsilon) * gamma + beta), on [batch, channels,
/// height, width] with any strides. The mean and the variance are over one image's group of
/// channels. Gamma and beta have a value for each channel. The output may be exactly the input.
template <detail::AnyDispatcher D>
void group_norm(const D& dispatcher, const View<const float, 4>& x,
                const View<const float, 1>& gamma, const View<const float, 1>& beta,
                const View<float, 4>& y, const GroupNormOptions& options = {}) {
  detail::run_group_norm(detail::Call(dispatcher), x, gamma, beta, y, options);
}

/// `group_norm` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void group_norm(const View<const float, 4>& x, const View<const float, 1>& gamma,
                const View<const float, 1>& beta, const View<float, 4>& y,
                const GroupNormOptions& options = {}) {
  group_norm(D{}, x, gamma, beta, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(group_norm, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(gamma, View<const float, 1>),
                               KDISPATCH_ARGUMENT(beta, View<const float, 1>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const GroupNormOptions& = {});

/// Resizes [batch, channels, height, width], with any strides, to the height and width of `y`.
template <detail::AnyDispatcher D>
void resize2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
              const ResizeOptions& options = {}) {
  detail::run_resize(detail::Call(dispatcher), x, y, options);
}

/// `resize2d` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void resize2d(const View<const float, 4>& x, const View<float, 4>& y,
              const ResizeOptions& options = {}) {
  resize2d(D{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(resize2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const ResizeOptions& = {});

}  // namespace kdispatch
