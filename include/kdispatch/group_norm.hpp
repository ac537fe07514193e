#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/images/group_norm.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/group_norm_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// y = activation((x - mean) / sqrt(variance + epsilon) * gamma + beta), on [batch, channels,
/// height, width] with any strides. The mean and the variance are over one image's group of
/// channels. Gamma and beta have a value for each channel. The output may be exactly the input.
template <detail::AnyDispatcher D>
void group_norm(const D& dispatcher, const View<const float, 4>& x,
                const View<const float, 1>& gamma, const View<const float, 1>& beta,
                const View<float, 4>& y, const GroupNormOptions& options = {}) {
  detail::run_group_norm(detail::Call(dispatcher), x, gamma, beta, y, options);
}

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

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
