// Measures kdispatch against itself. With no argument it prints what it runs on and the names of
// its sections, a line each. With a name it prints that section in Markdown. driver/knobs.py runs
// it.
#include <array>
#include <iostream>
#include <string_view>

#include "knobs/crossovers.hpp"
#include "knobs/dispatch.hpp"
#include "knobs/memory.hpp"
#include "knobs/presets.hpp"
#include "knobs/tiles.hpp"
#include "knobs/tuner.hpp"

namespace {

struct Section {
  std::string_view name;
  void (*report)();
};

constexpr auto sections = std::to_array<Section>({
    {"tiles", bench::report_tiles},
    {"load", bench::report_load},
    {"presets", bench::report_presets},
    {"crossover-simd", bench::report_seq_threshold},
    {"crossover-parallel", bench::report_par_threshold},
    {"crossover-grain", bench::report_par_grain},
    {"crossover-fused", bench::report_fuse_threshold},
    {"dispatch", bench::report_dispatch},
    {"memory", bench::report_memory},
    {"tuner", bench::report_tuner},
    {"lookup", bench::report_lookup},
});

}  // namespace

int main(int argc, char** argv) {
  if (argc == 1) {
    std::cout << "kdispatch " << BENCH_KDISPATCH_VERSION << "; " << kdispatch::Machine::detect()
              << '\n';
    for (const Section& section : sections) std::cout << section.name << '\n';
    return 0;
  }
  for (const Section& section : sections) {
    if (argc != 2 || section.name != argv[1]) continue;
    section.report();
    return 0;
  }
  std::cerr << "expected the name of one section, or no argument to list them\n";
  return 2;
}
