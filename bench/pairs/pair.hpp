// Two calls, of which the first may take only so much longer than the second.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <string>
#include <string_view>

#include "harness/buffer.hpp"
#include "knobs/markdown.hpp"
#include "knobs/race.hpp"

namespace bench {

inline const kd::RuntimeDispatcher serial{{.max_threads = 1}};

inline std::string name_of(const kd::SdpaProblem& p) {
  return text(p.batch, 'x', p.heads, ':', p.kv_heads, 'x', p.keys, 'x', p.head_dim);
}

// So many copies of an operand are in no cache.
inline Index copies_beyond_caches(Index bytes) {
  return 4 * kd::Machine::detect().l3_bytes / bytes + 1;
}

inline void start_pairs(std::string_view title, std::string_view threads = "on one thread") {
  start_table(title, text("The first call's time over the second's, ", threads, '.'),
              {"call", "against", "us", "ratio", "limit", "over it"});
}

inline void print_pair(const std::string& call, const std::string& against, double seconds,
                       double ratio, double limit) {
  print_row({call, against, decimals(seconds * 1e6, 1), decimals(ratio), text(limit),
             ratio > limit ? "yes" : ""});
}

template <class First, class Second>
void race_pair(const std::string& call, const std::string& against, double limit, First first,
               Second second, int threads = 1) {
  const std::vector<double> times = race({{threads, first}, {threads, second}}, {.seconds = 0.05});
  print_pair(call, against, times[0], times[0] / times[1], limit);
}

}  // namespace bench
