#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/config/window.hpp"

namespace kdispatch {

struct PoolOptions {
  /// The whole image unless given.
  detail::OptionalSize window{};
  /// The window unless given.
  detail::OptionalSize stride{};
  /// Less than the window on each side. It never wins a maximum.
  Padding padding{};
  /// Whether an average counts the padding as zeros, or leaves it out.
  bool count_padding = true;
  /// Keeps a last window that reaches past the padding, unless it would start past the image.
  bool ceil_mode = false;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
