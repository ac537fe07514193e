// Asks the operating system about the computer. Cold functions compile sooner.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#if !defined(_WIN32) && __has_include(<unistd.h>)
#include <unistd.h>
#endif

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/detail/runtime/affinity.hpp"
#include "kdispatch/plan/machine.hpp"

#if defined(__APPLE__)
#include "kdispatch/detail/runtime/apple.hpp"
#elif defined(_WIN32)
#include "kdispatch/detail/runtime/windows.hpp"
#endif

namespace kdispatch::detail {

/// The start of a small text file; empty if it cannot be read.
[[gnu::cold]] inline std::string read_text(const std::string& path) {
  std::FILE* const file = std::fopen(path.c_str(), "r");
  if (file == nullptr) return {};
  std::string text(4096, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  (void)std::fclose(file);
  return text;
}

inline Index leading_number(const std::string& text) {
  return std::strtoll(text.c_str(), nullptr, 10);
}

/// The CPUs that the quota of one cgroup folder allows, in either cgroup version.
[[gnu::cold]] inline Index cpus_in_quota(const std::string& folder) {
  const std::string both = read_text(folder + "/cpu.max");
  const bool unified = both.find(' ') != std::string::npos;
  const Index quota = leading_number(unified ? both : read_text(folder + "/cpu.cfs_quota_us"));
  if (quota <= 0) return max_index;
  const Index period = leading_number(unified ? both.substr(both.find(' '))
                                              : read_text(folder + "/cpu.cfs_period_us"));
  return period > 0 ? ceil_div(quota, period) : max_index;
}

/// The tightest quota on the groups in `membership` (as in /proc/self/cgroup) and their parents.
[[gnu::cold]] inline Index cgroup_cpu_limit(std::string_view membership, const std::string& root) {
  Index limit = max_index;
  while (!membership.empty()) {
    const std::string line(membership.substr(0, membership.find('\n')));
    membership.remove_prefix(std::min(line.size() + 1, membership.size()));
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = unified ? root : root + "/cpu";
    std::string group = line.substr(second + 1);
    for (std::size_t end = group.size(); end != std::string::npos; end = group.rfind('/')) {
      group.resize(end);
      limit = std::min(limit, cpus_in_quota(mount + group));
    }
  }
  return limit;
}

[[gnu::cold]] inline int usable_cpus() {
  Index cpus = 1;
#if defined(_WIN32)
  cpus = windows_cpus();
#elif defined(_SC_NPROCESSORS_ONLN)
  cpus = sysconf(_SC_NPROCESSORS_ONLN);
#endif
#if defined(__linux__)
  if (const auto mask = main_thread_cpus()) {
    const cpu_set_t given = cpus_before_openmp(*mask).value_or(*mask);
    cpus = CPU_COUNT(&given);
  }
  cpus = std::min(cpus, cgroup_cpu_limit(read_text("/proc/self/cgroup"), "/sys/fs/cgroup"));
#endif
  return static_cast<int>(std::max<Index>(cpus, 1));
}

/// The size of the data cache at `level`, or `fallback` if the system does not say.
[[gnu::cold]] inline Index cache_bytes([[maybe_unused]] int level, Index fallback) {
  Index bytes = 0;
#if defined(__linux__)
  for (int index = 0; index < 8 && bytes == 0; ++index) {
    const std::string cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    if (leading_number(read_text(cache + "/level")) == level &&
        !read_text(cache + "/type").starts_with("Instruction")) {
      bytes = leading_number(read_text(cache + "/size")) << 10;  // always in KiB
    }
  }
#elif defined(__APPLE__)
  bytes = apple_cache_bytes(sysctlbyname, level);
#elif defined(_WIN32)
  bytes = windows_cache_bytes(level);
#endif
  return bytes >= Index{16} << 10 ? bytes : fallback;
}

/// The value of the first line `name : value` in a text such as /proc/cpuinfo.
inline std::string listed_value(const std::string& text, const std::string& name) {
  const std::size_t colon = text.find(':', ('\n' + text).find('\n' + name));
  if (colon == std::string::npos) return {};
  const std::string value = text.substr(colon + 1, text.find('\n', colon) - colon - 1);
  return value.substr(std::min(value.find_first_not_of(' '), value.size()));
}

inline std::string cpu_model() {
  std::string model;
#if defined(__linux__)
  const std::string info = read_text("/proc/cpuinfo");
  model = listed_value(info, "model name");
  if (const std::string part = listed_value(info, "CPU part"); !part.empty()) {  // Arm has no name
    model = "implementer " + listed_value(info, "CPU implementer") + " part " + part;
  }
#elif defined(__APPLE__)
  model = apple_cpu_model(sysctlbyname);
#elif defined(_WIN32)
  model = windows_cpu_model();
#endif
  return model.empty() ? "unknown" : model;
}

}  // namespace kdispatch::detail
