#pragma once

#include <cstdint>
#include <ostream>

#include "kdispatch/base/index.hpp"

namespace kdispatch {

/// The architectures that have default thresholds of their own.
enum class CpuArch : std::uint8_t {
  AppleSilicon,  ///< 64-bit Arm on Apple's systems
  Arm,           ///< any other 64-bit Arm
  X86_64,        ///< Intel and AMD
  Other,         ///< all the rest
};

namespace detail {

#if defined(__aarch64__) && defined(__APPLE__)
inline constexpr CpuArch host_arch = CpuArch::AppleSilicon;
#elif defined(__aarch64__)
inline constexpr CpuArch host_arch = CpuArch::Arm;
#elif defined(__x86_64__)
inline constexpr CpuArch host_arch = CpuArch::X86_64;
#else
inline constexpr CpuArch host_arch = CpuArch::Other;
#endif

struct Thresholds {
  Index seq, grain, parallel, fuse;
};

/// The x86-64 row is measured (docs/performance.md); the others are from RLX, a model compiler.
constexpr Thresholds thresholds_for(CpuArch arch) {
  switch (arch) {
    case CpuArch::AppleSilicon: return {32, 64, 30000, 64};
    case CpuArch::Arm: return {24, 32, 20000, 48};
    case CpuArch::X86_64: return {40, 2048, 20000, 16};
    default: return {16, 16, 10000, 16};
  }
}

}  // namespace detail

/// The thresholds that pick between kernels. A field left out has this architecture's default.
struct KernelConfig {
  /// Matmul and SDPA take `Path::Simd` below this many rows, on every instruction set.
  Index neon_seq_threshold = detail::thresholds_for(detail::host_arch).seq;
  /// The least number of elements in a chunk of `par_for(total, body)`.
  Index par_grain = detail::thresholds_for(detail::host_arch).grain;
  /// A call with fewer elements than this stays on the caller's thread.
  Index par_threshold = detail::thresholds_for(detail::host_arch).parallel;
  /// The attention block runs fused up to this many rows.
  Index fuse_attn_threshold = detail::thresholds_for(detail::host_arch).fuse;

  /// True if all fields are equal.
  friend constexpr bool operator==(const KernelConfig&, const KernelConfig&) = default;
};

/// The default thresholds of an architecture.
constexpr KernelConfig kernel_config_for(CpuArch arch) {
  const detail::Thresholds thresholds = detail::thresholds_for(arch);
  return {thresholds.seq, thresholds.grain, thresholds.parallel, thresholds.fuse};
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const KernelConfig& config) {
  return out << "neon_seq_threshold=" << config.neon_seq_threshold
             << " par_grain=" << config.par_grain << " par_threshold=" << config.par_threshold
             << " fuse_attn_threshold=" << config.fuse_attn_threshold;
}

}  // namespace kdispatch
