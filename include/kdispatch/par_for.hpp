#pragma once

#include <algorithm>
#include <cstddef>

#include "kdispatch/detail/base/shape.hpp"
#include "kdispatch/dispatcher.hpp"

namespace kdispatch {

namespace detail {

template <class D, class Body>
void run_chunks(const D& dispatcher, Index total, Index grain, int threads, Body& body) {
  if (total < 0) fail("par_for: total is ", total, ", expected 0 or more");
  if (grain < 1) fail("par_for: grain is ", grain, ", expected 1 or more");
  if (total == 0) return;
  // Several chunks for each thread even out items of unequal cost.
  const Index chunks = threads == 1 ? 1 : std::clamp<Index>(total / grain, 1, Index{threads} * 16);
  workers_for(dispatcher, threads).for_each(chunks, [&](Index chunk, int /*worker*/) {
    const Range range = even_part(total, chunks, chunk);
    body(static_cast<std::size_t>(range.begin), static_cast<std::size_t>(range.size()));
  });
}

}  // namespace detail

/// Calls `body(offset, count)` on chunks that cover [0, total) once, each of at least `par_grain`
/// elements. Below `par_threshold` it is one call on the caller's thread. An exception from `body`
/// reaches the caller once the running chunks have ended.
template <detail::AnyDispatcher D, std::integral Total, class Body>
void par_for(const D& dispatcher, Total total, Body&& body) {
  const Config& config = dispatcher.config();
  const auto count = static_cast<Index>(total);
  const int threads = count < config.kernel.par_threshold
                          ? 1
                          : detail::thread_limit(config, detail::this_process().machine);
  detail::run_chunks(dispatcher, count, config.kernel.par_grain, threads, body);
}

/// For costly items: `grain` takes the place of both `par_grain` and `par_threshold`.
template <detail::AnyDispatcher D, std::integral Total, std::integral Grain, class Body>
void par_for(const D& dispatcher, Total total, Grain grain, Body&& body) {
  detail::run_chunks(dispatcher, static_cast<Index>(total), static_cast<Index>(grain),
                     detail::thread_limit(dispatcher.config(), detail::this_process().machine),
                     body);
}

template <std::integral Total, class Body>
void par_for(Total total, Body&& body) {
  par_for(Dispatcher<>{}, total, body);
}

template <std::integral Total, std::integral Grain, class Body>
void par_for(Total total, Grain grain, Body&& body) {
  par_for(Dispatcher<>{}, total, grain, body);
}

}  // namespace kdispatch
