#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"
#include "kdispatch/plan/cpus.hpp"

namespace kdispatch {

/// The instruction sets that have kernels.
enum class Isa : std::uint8_t {
  Scalar,  ///< no vectors
  Sse4,    ///< x86, with vectors of 128 bits
  Avx2,    ///< x86, with vectors of 256 bits and FMA
  Avx512,  ///< x86, with vectors of 512 bits
  Neon,    ///< 64-bit Arm
};

/// The instructions beyond an `Isa` that some kernels need.
struct CpuFeatures {
  bool byte_dot = false;      ///< AVX-512 VNNI, AVX-VNNI, or Arm's `sdot`
  bool i8mm = false;          ///< Arm's products of 8-bit matrices
  bool bfloat16_dot = false;  ///< AVX-512 BF16 where it is faster than floats, or Arm's `bfdot`

  /// True if these have all of `others`.
  constexpr bool include(CpuFeatures others) const {
    return (byte_dot || !others.byte_dot) && (i8mm || !others.i8mm) &&
           (bfloat16_dot || !others.bfloat16_dot);
  }

  friend constexpr bool operator==(const CpuFeatures&, const CpuFeatures&) = default;
};

/// A microarchitecture, which decides the planner's prefetch distances and crossovers.
class Cpu {
 public:
  /// The one called `generic`.
  constexpr Cpu() = default;
  /// By a name that a `Machine` prints, such as `zen5` or `apple`. Any other name is an `Error`.
  constexpr explicit Cpu(std::string_view name) {
    while (row_ < detail::cpus.size() && detail::cpus[row_].name != name) ++row_;
    if (row_ == detail::cpus.size()) detail::fail("Cpu: no CPU is called '", name, "'");
  }

  /// Its row in the table of CPUs, whose fields may change in any release.
  constexpr const detail::CpuRow* operator->() const { return &detail::cpus[row_]; }

  friend constexpr bool operator==(const Cpu&, const Cpu&) = default;

  /// Public only because the members of a template argument must be.
  std::uint8_t row_ = 0;
};

/// What the planner knows of a computer. The defaults describe one core of a common laptop.
struct Machine {
  int threads = 1;                    ///< that a call may use
  Index l1_bytes = Index{32} << 10;   ///< of one core
  Index l2_bytes = Index{512} << 10;  ///< of one core
  Index l3_bytes = Index{8} << 20;    ///< shared
  Isa isa = Isa::Avx2;                ///< the widest that kernels may use
  /// The size of the BLAS's own pool; 0 means `threads`.
  int blas_threads = 0;
  CpuFeatures features{};  ///< that kernels may use
  Cpu cpu{};               ///< whose measured numbers the planner takes

  /// This computer. Defined with the dispatchers, which the planner does not need.
  static Machine detect();

  friend constexpr bool operator==(const Machine&, const Machine&) = default;
};

namespace detail {

inline constexpr std::array<std::string_view, 5> isa_names{"scalar", "sse4", "avx2", "avx512",
                                                           "neon"};

/// 0 for `Scalar`.
constexpr Index vector_bytes(Isa isa) {
  switch (isa) {
    case Isa::Avx512: return 64;
    case Isa::Avx2: return 32;
    case Isa::Scalar: return 0;
    default: return 16;
  }
}

constexpr int vector_registers(Isa isa) { return isa == Isa::Avx512 || isa == Isa::Neon ? 32 : 16; }

}  // namespace detail

/// Prints the name that KDISPATCH_TARGET takes.
inline std::ostream& operator<<(std::ostream& out, Isa isa) {
  return out << detail::name_of(isa, detail::isa_names);
}

/// Prints each feature after a plus sign.
inline std::ostream& operator<<(std::ostream& out, CpuFeatures features) {
  return out << (features.byte_dot ? "+dot" : "") << (features.i8mm ? "+i8mm" : "")
             << (features.bfloat16_dot ? "+bf16" : "");
}

/// Prints all but the threads of the BLAS.
inline std::ostream& operator<<(std::ostream& out, const Machine& machine) {
  return out << "threads=" << machine.threads << " isa=" << machine.isa << machine.features
             << " l1=" << (machine.l1_bytes >> 10) << "K l2=" << (machine.l2_bytes >> 10)
             << "K l3=" << (machine.l3_bytes >> 10) << "K cpu=" << machine.cpu->name;
}

}  // namespace kdispatch
