#pragma once

#include <ostream>

#include "kdispatch/base/index.hpp"
#include "kdispatch/types/causal.hpp"

namespace kdispatch {

/// With a page table, `keys` is its capacity. With `q_offsets`, `queries` is the mean, rounded up.
struct SdpaProblem {
  Index batch = 1;
  Index heads = 1;
  Index kv_heads = heads;
  Index queries = 0;
  Index keys = queries;
  Index head_dim = 0;
  Index value_dim = head_dim;
  Causal causal = Causal::None;
  Index window = 0;

  friend constexpr bool operator==(const SdpaProblem&, const SdpaProblem&) = default;
};

inline std::ostream& operator<<(std::ostream& out, const SdpaProblem& problem) {
  out << "sdpa batch=" << problem.batch << " heads=" << problem.heads
      << " kv_heads=" << problem.kv_heads << " queries=" << problem.queries
      << " keys=" << problem.keys << " head_dim=" << problem.head_dim
      << " value_dim=" << problem.value_dim << " causal=" << problem.causal;
  return problem.window > 0 ? out << " window=" << problem.window : out;
}

}  // namespace kdispatch
