// What kdispatch's contestants share.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include "harness/case.hpp"
#include "ours/simulation.hpp"

namespace bench {

namespace kd = kdispatch;

inline kd::Precision precision_of(const Case& spec) {
  return spec.flag("fast") ? kd::Precision::Fast : kd::Precision::Full;
}

// The config that packs a case's weights, in the precision of the dispatcher that will use them.
inline kd::Config packing_config(const Case& spec) {
  return {.max_threads = 1, .precision = precision_of(spec)};
}

constexpr kd::Config with_threads(kd::Config config, int threads) {
  config.max_threads = threads;
  return config;
}

template <kd::Config config, class Run>
void with_dispatcher_for_threads(const Case& spec, Run run) {
  if (spec.threads() == 1) {
    run(kd::Dispatcher<with_threads(config, 1)>{});
  } else if (spec.threads() == spec.integer("all_threads")) {
    run(kd::Dispatcher<config>{});
  } else {
    run(kd::RuntimeDispatcher{with_threads(config, spec.threads())});
  }
}

// Calls `run(dispatcher)` with the default config, but for the case's threads, and for its
// reproducibility or its precision.
template <class Run>
void with_dispatcher(const Case& spec, Run run) {
  if (spec.has("simulated")) {
    Simulation pool(static_cast<int>(spec.integer("simulated")));
    run(kd::RuntimeDispatcher{}.on(pool));
    spec.report_figure("even", pool.balance(false));
    return spec.report_figure("uneven", pool.balance(true));
  }
  constexpr kd::Config reproducible{.reproducible = true};
  constexpr kd::Config fast{.precision = kd::Precision::Fast};
  if (spec.flag("reproducible")) return with_dispatcher_for_threads<reproducible>(spec, run);
  if (spec.flag("fast")) return with_dispatcher_for_threads<fast>(spec, run);
  with_dispatcher_for_threads<kd::Config{}>(spec, run);
}

inline std::string kdispatch_version() { return BENCH_KDISPATCH_VERSION; }

}  // namespace bench
