// Measures what each knob does.
#include <array>

#include "knobs/crossovers.hpp"
#include "knobs/dispatch.hpp"
#include "knobs/memory.hpp"
#include "knobs/presets.hpp"
#include "knobs/sections.hpp"
#include "knobs/tiles.hpp"
#include "knobs/tuner.hpp"

int main(int argc, char** argv) {
  constexpr auto sections = std::to_array<bench::Section>({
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
  return bench::serve_sections(sections, argc, argv);
}
