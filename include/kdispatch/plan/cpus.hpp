// The table of CPUs.
//
// The planner derives its blocks from the sizes of the caches, which the system reports. But how
// far ahead to prefetch, or where one kernel overtakes another, can only be measured. Those numbers
// live here, with a row for each microarchitecture that differs from the defaults. To support a new
// CPU, add its row.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// The defaults were measured on a Zen 3, unless a field says otherwise.
struct MatmulTuning {
  /// True if the BLAS multiplies raw floats and doubles faster than our kernels do.
  bool blas_is_faster = false;
  /// True if a core is slow to reach L3, so that packing B costs more than it saves for few rows.
  bool slow_l3 = false;
  /// True if the AVX-512 kernels outrun the hardware's prefetchers, and so prefetch all of B.
  bool prefetches_all_of_b = false;

  /// B is read as so many streams side by side, since one stream gets half of the bandwidth.
  int streams = 8;
  /// The usual kc. Each block of K passes over C once more, and each nc over its rows of A.
  Index kc = 1024;
  /// The bytes of a packed panel that few rows read from memory in one block of K.
  Index streamed_panel_bytes = Index{192} << 10;
  /// No more rows than this read a raw B without packing it.
  Index most_rows_on_raw_b = 192;

  /// In multiply-adds: what a task pays for each element of B and of A that it reads or packs.
  double packed_b_cost = 3;
  double raw_b_cost = 10;
  double row_major_a_cost = 2;
  double strided_a_cost = 8;
  /// In multiply-adds: the wait for the first cache lines of each row of a raw B or of C.
  double row_start_cost = 1500;

  /// A task that streams B reads at least so many bytes of it, since its streams start anew.
  double float_task_bytes = 0x1p19;
  double narrow_task_bytes = 0x1p20;  ///< for weights of 16 bits or fewer
  double gemv_task_bytes = 0x1p23;    ///< for one row of dot products, which reads eight streams

  // The rest were measured on a Zen 5, and apply with `prefetches_all_of_b`.

  /// Up to so many rows of A prefetch all of a raw or of a packed B.
  Index most_prefetching_rows_raw = 128;
  Index most_prefetching_rows_packed = 18;
  /// The kc of those rows on a raw B, and on a packed one that several tiles read.
  Index prefetching_kc_raw = 256;
  Index prefetching_kc_packed = 128;
  /// How far ahead each kernel prefetches B.
  Index raw_panels_ahead = 3;
  Index packed_rows_ahead = 48;
  Index dot_bytes_ahead = 1024;
  Index narrow_bytes_ahead = 2048;
  Index gguf_bytes_ahead = 8192;
};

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
  /// True if attention and convolution are faster on the BLAS too.
  bool blas_for_all_ops = false;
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
    // Not measured. It takes Zen 5's numbers, which only matter with AVX-512.
    CpuRow{"zen4",
           [](CpuId id) {
             const int series = id.model >> 4;
             return id.vendor == CpuVendor::Amd && id.family == 0x19 &&
                    (series == 1 || series == 6 || series == 7 || series == 10);
           },
           {.prefetches_all_of_b = true}},
    // Measured on an EPYC. Later families are taken for it.
    CpuRow{"zen5",
           [](CpuId id) { return id.vendor == CpuVendor::Amd && id.family >= 0x1A; },
           {.prefetches_all_of_b = true}},
    // Not measured: Skylake, Cascade Lake and Cooper Lake, whose L2 is as large as Zen 5's.
    CpuRow{"skylake_server",
           [](CpuId id) { return is_intel(id, {0x55}); },
           {.prefetches_all_of_b = true}},
    // Measured on a Sapphire Rapids. Ice Lake, Emerald Rapids and Granite Rapids are taken for it.
    CpuRow{"sapphire_rapids",
           [](CpuId id) {
             return is_intel(id, {0x8F, 0x6A, 0x6C, 0xCF, 0xAD, 0xAE});
           },
           {.slow_l3 = true}},
    // Not measured. Accelerate runs on a matrix unit, which is reported at ten times a NEON core.
    CpuRow{
        "apple", [](CpuId id) { return id.vendor == CpuVendor::Apple; }, {.blas_is_faster = true}},
    // Measured with our scalar kernels on x86, which OpenBLAS beats.
    CpuRow{"no_vectors",
           [](CpuId id) { return id.vendor == CpuVendor::Unsupported; },
           {.blas_is_faster = true},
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

/// Only a platform's own row may prefer the BLAS. That is known when compiling, so elsewhere a
/// default dispatcher does not reference the BLAS.
inline constexpr const CpuRow& platform_cpu = cpu_row_of({platform_vendor});

}  // namespace kdispatch::detail
