#pragma once

#include <ostream>

#include "kdispatch/base/index.hpp"
#include "kdispatch/types/causal.hpp"

namespace kdispatch {

/// The shape of a call of `sdpa`.
struct SdpaProblem {
  Index batch = 1;               ///< the sequences
  Index heads = 1;               ///< the heads of Q
  Index kv_heads = heads;        ///< the heads of K and of V
  Index queries = 0;             ///< of each sequence; with `q_offsets`, the mean, rounded up
  Index keys = queries;          ///< of each sequence; with a page table, its capacity
  Index head_dim = 0;            ///< the width of a head of Q and of K
  Index value_dim = head_dim;    ///< the width of a head of V
  Causal causal = Causal::None;  ///< as in `SdpaOptions`
  Index window = 0;              ///< as in `SdpaOptions`

  /// True if all fields are equal.
  friend constexpr bool operator==(const SdpaProblem&, const SdpaProblem&) = default;
};

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const SdpaProblem& problem) {
  out << "sdpa batch=" << problem.batch << " heads=" << problem.heads
      << " kv_heads=" << problem.kv_heads << " queries=" << problem.queries
      << " keys=" << problem.keys << " head_dim=" << problem.head_dim
      << " value_dim=" << problem.value_dim << " causal=" << problem.causal;
  return problem.window > 0 ? out << " window=" << problem.window : out;
}

}  // namespace kdispatch
