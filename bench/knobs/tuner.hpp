// The tuner against the default and against a sweep, and what a table costs a call.
#pragma once

#include <kdispatch/tune.hpp>
#include <vector>

#include "knobs/tiles.hpp"

namespace bench {

inline void report_tuner() {
  using enum kd::Layout;
  start_table(
      "Tuner",
      text("Time after 2 s of tuning, measured again. Tuned from the default it should be at most ",
           "2% over the default's; from a config of single tiles, at most 3% over that of the best "
           "of ",
           TileSweep::size, " configs."),
      {"m x n x k", "B", "threads", "over the default", "bad config over the sweep",
       "tuned from it, over the sweep"});
  for (const kd::MatmulProblem& problem : {kd::MatmulProblem{.m = 64, .n = 1536, .k = 384},
                                           {.m = 128, .n = 768, .k = 3072, .b = Packed},
                                           {.m = 1024, .n = 64, .k = 2048}}) {
    for (const int threads : one_thread_and_all()) {
      const kd::Config usual{.max_threads = threads};
      const kd::Config bad{.tile = {1, 1, 1, 1, 1, 1, 1}, .max_threads = threads};
      const auto tuned = [&](const kd::Config& config) {
        const kd::TunedChoice choice = kd::tune(problem, {.config = config}).entry.choice;
        return kd::detail::with_choice<kd::MatmulProblem>(config, choice, kd::Machine::detect());
      };
      const kd::Config swept{.tile = TileSweep(problem, threads).find_best().tile,
                             .max_threads = threads};
      const Product product(problem);
      const std::vector<double> times =
          race({product.under(usual), product.under(tuned(usual)), product.under(swept),
                product.under(bad), product.under(tuned(bad))},
               {.seconds = 1.5});
      const auto excess = [](double time, double base) {
        return decimals(100 * time / base - 100, 1) + '%';
      };
      print_row({name_of(problem), layouts_of(problem), text(threads), excess(times[1], times[0]),
                 excess(times[3], times[2]), excess(times[4], times[2])});
    }
  }
}

inline void report_lookup() {
  start_table("Table look-up",
              "Nanoseconds to find a matmul problem in a tuning table. The goal is 20.",
              {"entries", "present", "absent"});
  for (const Index count : {10, 1000}) {
    std::vector<kd::TuningEntry> entries;
    for (Index m = 1; m <= count; ++m)
      entries.push_back({kd::MatmulProblem{m, 768, 768}, {kd::Path::Simd}});
    const kd::TuningTable table(entries);
    Index next = 0;
    const auto finding = [&](Index k) {
      return Variant(1, [&, k] {
        next = next == count ? 1 : next + 1;
        asm volatile("" : : "r"(table.find(kd::MatmulProblem{next, 768, k})));
      });
    };
    const std::vector<double> times = race({finding(768), finding(384)}, {.seconds = 0.2});
    print_row({text(count), decimals(1e9 * times[0], 1), decimals(1e9 * times[1], 1)});
  }
}

}  // namespace bench
