#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/index.hpp"
#include "kdispatch/plan/formats.hpp"

namespace kdispatch {

/// How a matrix lies in memory.
enum class Layout : std::uint8_t {
  RowMajor,     ///< the elements of a row are adjacent
  ColumnMajor,  ///< as `transposed()` of a row-major one
  Strided,      ///< neither stride is 1
  Packed,       ///< from `pack_weights`
};

/// `batch` products of [m, k] by [k, n].
struct MatmulProblem {
  Index m = 0;                          ///< the rows of A and C
  Index n = 0;                          ///< the columns of B and C
  Index k = 0;                          ///< the columns of A, and the rows of B
  Index batch = 1;                      ///< the number of products
  ElementType type = ElementType::F32;  ///< the type of B
  Layout a = Layout::RowMajor;          ///< how A lies in memory
  Layout b = Layout::RowMajor;          ///< how B lies in memory
  /// Whether the whole batch meets one B.
  bool shared_b = false;
  /// As in the options of a call with quantized or bfloat16 weights.
  bool quantize_activations = false;

  /// True if all fields are equal.
  friend constexpr bool operator==(const MatmulProblem&, const MatmulProblem&) = default;
};

namespace detail {
inline constexpr std::array<std::string_view, 4> layout_names{"row_major", "column_major",
                                                              "strided", "packed"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, Layout layout) {
  return out << detail::name_of(layout, detail::layout_names);
}

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const MatmulProblem& problem) {
  out << "matmul m=" << problem.m << " n=" << problem.n << " k=" << problem.k
      << " batch=" << problem.batch << " type=" << problem.type << " a=" << problem.a
      << " b=" << problem.b;
  return out << (problem.shared_b ? " shared_b=true" : "")
             << (problem.quantize_activations ? " quantize_activations=true" : "");
}

}  // namespace kdispatch
