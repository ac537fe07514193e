#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// The instruction sets that have kernels.
enum class Isa : std::uint8_t { Scalar, Sse4, Avx2, Avx512, Neon };

/// What the planner knows of a computer. The defaults describe one core of a common laptop.
struct Machine {
  int threads = 1;
  Index l1_bytes = Index{32} << 10;   ///< of one core
  Index l2_bytes = Index{512} << 10;  ///< of one core
  Index l3_bytes = Index{8} << 20;    ///< shared
  Isa isa = Isa::Avx2;
  /// The size of the BLAS's own pool; 0 means `threads`.
  int blas_threads = 0;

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

inline std::ostream& operator<<(std::ostream& out, Isa isa) {
  return out << detail::name_of(isa, detail::isa_names);
}

inline std::ostream& operator<<(std::ostream& out, const Machine& machine) {
  return out << "threads=" << machine.threads << " isa=" << machine.isa
             << " l1=" << (machine.l1_bytes >> 10) << "K l2=" << (machine.l2_bytes >> 10)
             << "K l3=" << (machine.l3_bytes >> 10) << 'K';
}

}  // namespace kdispatch
