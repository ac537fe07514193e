// What kdispatch's contestants share.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include "harness/case.hpp"
#include "ours/simulation.hpp"

namespace bench {

namespace kd = kdispatch;

template <bool reproducible, class Run>
void with_dispatcher_for_threads(const Case& spec, Run run) {
  if (spec.threads() == 1) {
    run(kd::Dispatcher<kd::Config{.max_threads = 1, .reproducible = reproducible}>{});
  } else if (spec.threads() == spec.integer("all_threads")) {
    run(kd::Dispatcher<kd::Config{.reproducible = reproducible}>{});
  } else {
    kd::Config config{.reproducible = reproducible};
    config.max_threads = spec.threads();
    run(kd::RuntimeDispatcher{config});
  }
}

// Calls `run(dispatcher)` with the default config, but for the case's threads and reproducibility.
template <class Run>
void with_dispatcher(const Case& spec, Run run) {
  if (spec.has("simulated")) {
    Simulation pool(static_cast<int>(spec.integer("simulated")));
    run(kd::RuntimeDispatcher{}.on(pool));
    spec.report_figure("even", pool.balance(false));
    return spec.report_figure("uneven", pool.balance(true));
  }
  if (spec.flag("reproducible")) return with_dispatcher_for_threads<true>(spec, run);
  with_dispatcher_for_threads<false>(spec, run);
}

inline std::string kdispatch_version() { return BENCH_KDISPATCH_VERSION; }

}  // namespace bench
