// The driver of `par_for`, which runs a user's loop on the same threads and task queue as the
// library's own ops. Unlike a kernel, the body may throw.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/first_error.hpp"

namespace kdispatch::detail {

/// Calls `body(offset, count)` on ranges that cover [0, total). With fewer items than `threshold`,
/// the whole loop runs on the caller's thread.
template <class Body>
void run_chunks(const Context& call, Index total, Index grain, Index threshold, Body& body) {
  if (total < 0) fail("par_for: total is ", total, ", expected 0 or more");
  if (grain < 1) fail("par_for: grain is ", grain, ", expected 1 or more");
  if (total == 0) return;
  const int threads = total < threshold ? 1 : thread_limit(call.config(), call.machine);
  // Items may differ in cost, so there are twice the usual tasks.
  const Index chunks =
      threads == 1 ? 1 : std::clamp<Index>(total / grain, 1, 2 * tasks_per_thread * threads);
  FirstError error;
  Workers{threads, call.fork}.for_each(chunks, [&](Index chunk, int /*worker*/) {
    const Range range = even_part(total, chunks, chunk);
    error.guard([&] {
      body(static_cast<std::size_t>(range.begin), static_cast<std::size_t>(range.size()));
    });
  });
  error.rethrow();
}

}  // namespace kdispatch::detail
