#pragma once

#include <concepts>

#include "kdispatch/detail/runtime/par_for.hpp"
#include "kdispatch/ops/dispatcher.hpp"

namespace kdispatch {

/// Calls `body(offset, count)` on chunks that cover [0, total) once, each of at least `par_grain`
/// elements. Below `par_threshold` it is one call on the caller's thread. After `body` throws, no
/// more chunks start, and the exception reaches the caller once the running ones have ended.
template <detail::AnyDispatcher D, std::integral Total, class Body>
void par_for(const D& dispatcher, Total total, Body&& body) {
  const KernelConfig& kernel = dispatcher.config().kernel;
  detail::run_chunks(detail::Call(dispatcher), static_cast<Index>(total), kernel.par_grain,
                     kernel.par_threshold, body);
}

/// For costly items: `grain` takes the place of both `par_grain` and `par_threshold`.
template <detail::AnyDispatcher D, std::integral Total, std::integral Grain, class Body>
void par_for(const D& dispatcher, Total total, Grain grain, Body&& body) {
  detail::run_chunks(detail::Call(dispatcher), static_cast<Index>(total), static_cast<Index>(grain),
                     0, body);
}

/// `par_for` with the default dispatcher.
template <std::integral Total, class Body>
void par_for(Total total, Body&& body) {
  par_for(Dispatcher<>{}, total, body);
}

/// `par_for` with the default dispatcher.
template <std::integral Total, std::integral Grain, class Body>
void par_for(Total total, Grain grain, Body&& body) {
  par_for(Dispatcher<>{}, total, grain, body);
}

}  // namespace kdispatch
