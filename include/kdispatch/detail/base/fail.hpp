#pragma once

#include <sstream>

#include "kdispatch/error.hpp"

namespace kdispatch::detail {

/// Kept out of line so that a check costs its caller one branch.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

}  // namespace kdispatch::detail
