// The table of CPUs.
//
// The planner derives its blocks from the sizes of the caches, which the system reports. But how
// far ahead to prefetch, or where one kernel overtakes another, can only be measured. Those numbers
// have their defaults in the `*_tuning.hpp` files, and there is a row here for each
// microarchitecture that differs from the defaults. To support a new CPU, add its row.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kdispatch/plan/attention_tuning.hpp"
#include "kdispatch/plan/conv_tuning.hpp"
#include "kdispatch/plan/matmul_tuning.hpp"
#include "kdispatch/plan/recurrent_tuning.hpp"

namespace kdispatch::detail {

enum class CpuVendor : std::uint8_t {
  Unknown,
  Amd,
  Intel,
  Apple,       ///< Apple's own cores, under macOS
  Unsupported  ///< an architecture for which there are no vector kernels
};

/// On x86, the family and the model are those of /proc/cpuinfo. Elsewhere both are 0.
struct CpuId {
  CpuVendor vendor = CpuVendor::Unknown;
  int family = 0;
  int model = 0;
};

struct CpuRow {
  std::string_view name;
  bool (*matches)(CpuId id);
  MatmulTuning matmul{};
  AttentionTuning attention{};
  ConvTuning conv{};
  /// True if the BLAS is also faster for attention, convolution and matmul with packed weights.
  /// `matmul.blas_is_faster` alone covers only matmul with raw weights.
  bool blas_for_all_ops = false;
  RecurrentTuning recurrent{};
};

constexpr bool is_intel(CpuId id, std::initializer_list<int> models) {
  for (const int model : models) {
    if (id.vendor == CpuVendor::Intel && id.family == 6 && id.model == model) return true;
  }
  return false;
}

/// The last row that matches counts.
inline constexpr std::array cpus{
    // Measured on a Zen 3.
    CpuRow{"generic", [](CpuId /*any*/) { return true; }},
    // Not measured. It takes Zen 5's settings for matmul, since their vector units are arranged
    // alike.
    CpuRow{"zen4",
           [](CpuId id) {
             const int series = id.model >> 4;
             return id.vendor == CpuVendor::Amd && id.family == 0x19 &&
                    (series == 1 || series == 6 || series == 7 || series == 10);
           },
           {.prefetches_all_of_b = true, .has_idle_adders = true, .q16_vnni_product_cost = 0.42}},
    // Measured on an EPYC. Later AMD families are assumed to behave alike.
    CpuRow{"zen5",
           [](CpuId id) { return id.vendor == CpuVendor::Amd && id.family >= 0x1A; },
           {.prefetches_all_of_b = true, .has_idle_adders = true, .q16_vnni_product_cost = 0.42},
           {},
           {},
           false,
           {.least_chunked_tokens = 8}},
    // Not measured: Skylake, Cascade Lake and Cooper Lake, whose L2 is as large as Zen 5's.
    CpuRow{"skylake_server",
           [](CpuId id) { return is_intel(id, {0x55}); },
           {.prefetches_all_of_b = true}},
    // Measured on a Sapphire Rapids. Ice Lake, Emerald Rapids and Granite Rapids are assumed to
    // behave alike.
    CpuRow{"sapphire_rapids",
           [](CpuId id) {
             return is_intel(id, {0x8F, 0x6A, 0x6C, 0xCF, 0xAD, 0xAE});
           },
           {.slow_l3 = true}},
    // Not measured. Apple's BLAS, Accelerate, runs on a matrix unit that is reported to be ten
    // times as fast as a core running NEON.
    CpuRow{
        "apple", [](CpuId id) { return id.vendor == CpuVendor::Apple; }, {.blas_is_faster = true}},
    // Measured with our scalar kernels on x86, which OpenBLAS beats.
    CpuRow{"no_vectors",
           [](CpuId id) { return id.vendor == CpuVendor::Unsupported; },
           {.blas_is_faster = true},
           {},
           {},
           true},
};

constexpr const CpuRow& cpu_row_of(CpuId id) {
  std::size_t row = cpus.size() - 1;
  while (!cpus[row].matches(id)) --row;
  return cpus[row];
}

/// The vendor, as far as the build's own platform tells it.
#if defined(__aarch64__) && defined(__APPLE__)
inline constexpr CpuVendor platform_vendor = CpuVendor::Apple;
#elif defined(__x86_64__) || defined(__i386__) || defined(__aarch64__)
inline constexpr CpuVendor platform_vendor = CpuVendor::Unknown;
#else
inline constexpr CpuVendor platform_vendor = CpuVendor::Unsupported;
#endif

/// The row that follows from the build's target alone. A row may set `blas_is_faster` only if it is
/// selected this way, and not by detecting the CPU at run time. The compiler then knows whether a
/// default dispatcher can pick the BLAS, and on other platforms leaves out all references to it.
inline constexpr const CpuRow& platform_cpu = cpu_row_of({platform_vendor});
static_assert(std::all_of(cpus.begin(), cpus.end(), [](const CpuRow& row) {
  return !row.matmul.blas_is_faster || row.matches({CpuVendor::Apple}) ||
         row.matches({CpuVendor::Unsupported});
}));

}  // namespace kdispatch::detail
