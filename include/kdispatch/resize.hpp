#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/detail/base/wrong_argument.hpp"
#include "kdispatch/detail/images/resize.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/resize_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// Resizes [batch, channels, height, width], with any strides, to the height and width of `y`.
template <detail::AnyDispatcher D>
void resize2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
              const ResizeOptions& options = {}) {
  detail::run_resize(detail::Call(dispatcher), x, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void resize2d(const View<const float, 4>& x, const View<float, 4>& y,
              const ResizeOptions& options = {}) {
  resize2d(D{}, x, y, options);
}

KDISPATCH_NAME_WRONG_ARGUMENTS(resize2d, KDISPATCH_ARGUMENT(x, View<const float, 4>),
                               KDISPATCH_ARGUMENT(y, View<float, 4>), const ResizeOptions& = {});

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
