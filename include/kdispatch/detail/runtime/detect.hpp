// Finds out the machine, the environment and the time for process.hpp.
#pragma once

#include <array>
#include <chrono>
#include <string_view>

#include "kdispatch/base/environment.hpp"
#include "kdispatch/base/linkage.hpp"
#include "kdispatch/detail/runtime/best_isa.hpp"
#include "kdispatch/detail/runtime/cpu.hpp"
#include "kdispatch/detail/runtime/system.hpp"

namespace kdispatch {

// NOLINTBEGIN(misc-definitions-in-headers)
[[gnu::cold, gnu::noinline]] KDISPATCH_BUILT_ONCE Machine Machine::detect() {
  // Packed weights depend on the instruction set, so it holds for the whole process.
  static const Isa process_isa = detail::best_isa();
  const bool has_features = process_isa != Isa::Scalar && process_isa != Isa::Sse4;
  const Machine usual;
  return {.threads = detail::usable_cpus(),
          .l1_bytes = detail::cache_bytes(1, usual.l1_bytes),
          .l2_bytes = detail::cache_bytes(2, usual.l2_bytes),
          .l3_bytes = detail::cache_bytes(3, usual.l3_bytes),
          .isa = process_isa,
          .features = has_features ? detail::find_features(process_isa) : CpuFeatures{},
          .cpu = Cpu(detail::cpu_row_of(detail::find_cpu_id()).name)};
}

namespace detail {

[[gnu::cold, gnu::noinline]] KDISPATCH_BUILT_ONCE bool wants_log() {
  constexpr std::array<std::string_view, 6> off_on{"0", "1", "off", "on", "false", "true"};
  const std::string_view word = environment("KDISPATCH_VERBOSE");
  return !word.empty() && parse_word("KDISPATCH_VERBOSE", word, off_on) % 2 == 1;
}

KDISPATCH_BUILT_ONCE double steady_microseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace detail
}  // namespace kdispatch
