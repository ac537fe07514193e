// What macOS tells of the computer. It is read through a function, so that recorded values can
// stand in for a Mac.
#pragma once

#include <cstddef>
#include <string>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// `sysctlbyname`
using Sysctl = int (*)(const char* name, void* value, std::size_t* size, void*, std::size_t);

/// 0 if there is no such name. Some numbers have 32 bits, and fill the low half.
[[gnu::cold]] inline Index apple_number(Sysctl ask, const std::string& name) {
  Index number = 0;
  std::size_t size = sizeof(number);
  return ask(name.c_str(), &number, &size, nullptr, 0) == 0 ? number : 0;
}

/// Of a performance core. The plain `hw.l2cachesize` and its kin describe an efficiency core, where
/// there is one, but before macOS 12 they are all there is.
[[gnu::cold]] inline Index apple_cache_bytes(Sysctl ask, int level) {
  const auto fastest = [&](const char* name) {
    const Index number = apple_number(ask, std::string("hw.perflevel0.") + name);
    return number > 0 ? number : apple_number(ask, std::string("hw.") + name);
  };
  if (level == 1) return fastest("l1dcachesize");
  const Index l2 = fastest("l2cachesize");
  const Index cpus = fastest("logicalcpu");
  const Index cores_on_l2 = cpus > 0 ? fastest("cpusperl2") * fastest("physicalcpu") / cpus : 0;
  if (level == 2) return cores_on_l2 > 1 ? l2 / cores_on_l2 : l2;
  // On Apple's own cores, the L2 of a cluster is the shared cache too.
  const Index l3 = fastest("l3cachesize");
  return l3 == 0 && cores_on_l2 > 1 ? l2 : l3;
}

[[gnu::cold]] inline std::string apple_cpu_model(Sysctl ask) {
  char name[256] = {};
  std::size_t size = sizeof(name) - 1;
  return ask("machdep.cpu.brand_string", name, &size, nullptr, 0) == 0 ? name : "";
}

}  // namespace kdispatch::detail
