// Finds the number of CPUs, the cache sizes and the CPU's name on Windows, for `Machine::detect()`.
// The functions that interpret Windows' answers make no system calls, so tests run them on any
// system.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "kdispatch/base/index.hpp"
#include "kdispatch/detail/runtime/cpuid.hpp"
#include "kdispatch/detail/runtime/win32.hpp"

namespace kdispatch::detail {

/// Counts the CPUs that the process may use. The affinity masks cover one processor group of up to
/// 64 CPUs. A process whose mask is unrestricted may use every group, and both masks are 0 once it
/// does.
constexpr Index windows_cpus(std::uint64_t allowed, std::uint64_t group, Index in_all_groups) {
  return allowed == group ? in_all_groups : std::popcount(allowed);
}

/// Returns the size of a data cache of the first CPU, which on a hybrid processor is a performance
/// core.
constexpr Index windows_cache_bytes(std::span<const win32::ProcessorRecord> records, int level) {
  for (const win32::ProcessorRecord& record : records) {
    if (record.relation == win32::ProcessorRecord::of_a_cache && (record.cpus & 1) != 0 &&
        record.level == level && record.type != win32::ProcessorRecord::for_instructions) {
      return record.bytes;
    }
  }
  return 0;
}

#ifdef _WIN64
[[gnu::cold]] inline Index windows_cpus() {
  constexpr std::uint16_t all_groups = 0xFFFF;
  std::uint64_t allowed = 0;
  std::uint64_t group = 0;
  win32::affinity_of(win32::current_process(), &allowed, &group);
  return windows_cpus(allowed, group, win32::cpus_in_group(all_groups));
}

[[gnu::cold]] inline Index windows_cache_bytes(int level) {
  win32::Dword bytes = 0;
  win32::processor_records(nullptr, &bytes);
  std::vector<win32::ProcessorRecord> records(bytes / sizeof(win32::ProcessorRecord));
  if (win32::processor_records(records.data(), &bytes) == 0) return 0;
  return windows_cache_bytes(records, level);
}

/// Returns the brand string from `cpuid`. Reading the registry's copy would need another library.
[[gnu::cold]] inline std::string windows_cpu_model() {
  char padded[49] = {};
#ifdef KDISPATCH_HAS_CPUID
  for (unsigned part = 0; part < 3; ++part)
    std::memcpy(padded + 16 * part, cpuid_leaf(0x80000002 + part).data(), 16);
#endif
  std::string name = padded;
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}
#endif

}  // namespace kdispatch::detail
