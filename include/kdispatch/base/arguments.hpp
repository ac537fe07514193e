// What the public calls accept.
#pragma once

#include <concepts>

namespace kdispatch::detail {

/// The base of both kinds of dispatcher.
struct DispatcherTag {};

template <class D>
concept AnyDispatcher = std::derived_from<D, DispatcherTag>;

}  // namespace kdispatch::detail
