// The CPUs that the program was given, on Linux.
//
// That is normally the affinity mask of the main thread, which `taskset` and cgroups set. But under
// OMP_PROC_BIND or OMP_PLACES, an OpenMP runtime binds the main thread to one of its places, often
// before `main`. The mask then says nothing about the program, and all the places together do: the
// runtime made them from the mask that it found.
#pragma once

#if defined(__linux__)
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "kdispatch/base/environment.hpp"
#include "kdispatch/base/linkage.hpp"

namespace kdispatch::detail {

// These are null unless the program links OpenMP.
[[gnu::weak]] int openmp_places() KDISPATCH_C_SYMBOL(omp_get_num_places);
[[gnu::weak]] int openmp_place_size(int place) KDISPATCH_C_SYMBOL(omp_get_place_num_procs);
[[gnu::weak]] void openmp_place_cpus(int place, int* cpus)
    KDISPATCH_C_SYMBOL(omp_get_place_proc_ids);

/// The mask of the main thread. The caller may be another thread, and pinned to one core.
inline std::optional<cpu_set_t> main_thread_cpus() {
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof(mask), &mask) != 0) return std::nullopt;
  return mask;
}

/// The CPUs of all OpenMP's places, if OpenMP has bound the main thread to `mask`, one of them.
[[gnu::cold]] inline std::optional<cpu_set_t> cpus_before_openmp(const cpu_set_t& mask) {
  // Any question starts LLVM's runtime, so it gets none unless it may have bound the thread.
  constexpr std::array binding{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  const auto is_set = [](const char* name) { return !environment(name).empty(); };
  if (openmp_places == nullptr || openmp_place_size == nullptr || openmp_place_cpus == nullptr ||
      std::none_of(binding.begin(), binding.end(), is_set) ||
      CPU_COUNT(&mask) >= sysconf(_SC_NPROCESSORS_ONLN)) {
    return std::nullopt;
  }
  cpu_set_t all{};
  bool is_a_place = false;
  for (int place = 0; place < openmp_places(); ++place) {
    std::array<int, CPU_SETSIZE> ids{};
    const int count = openmp_place_size(place);
    if (count > CPU_SETSIZE) return std::nullopt;
    openmp_place_cpus(place, ids.data());
    cpu_set_t cpus{};
    for (int i = 0; i < count; ++i) CPU_SET(ids[i], &cpus);
    is_a_place |= CPU_EQUAL(&cpus, &mask);
    CPU_OR(&all, &all, &cpus);
  }
  return is_a_place ? std::optional(all) : std::nullopt;
}

}  // namespace kdispatch::detail
#endif
