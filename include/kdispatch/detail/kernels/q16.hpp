// The contract of the kernels behind `Precision::Fast`, which multiply floats as 16-bit integers.
//
// Each row of A and each column of B is cut along k into blocks of at most 512 floats, and each
// block is rounded to codes with one scale. That scale keeps the Euclidean norm of the codes under
// 46,341, the square root of 2^31. By the Cauchy-Schwarz inequality no sum of a block's products
// can then overflow, so the inner loop needs no check, and touches floats only once a block.
//
// Some tiles use Winograd's fast inner product (FIP), which is exact in integers:
//
//   a0 b0 + a2 b2 = (a0 + b2)(a2 + b0) - a0 a2 - b0 b2
//
// It replaces one of two multiplications by two additions, for which a core may have idle units.
// The last two terms depend on one operand each, so they are summed once, when a block is rounded,
// and kept as its `start`. A code plus a code must fit 16 bits, so no code exceeds 16,383.
//
// B lies as packed_layout.hpp says. The rules in matmul.hpp hold here too.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"

namespace kdispatch::detail {

/// A block's scale is its norm over `q16_norm_limit`, or its largest magnitude over
/// `q16_code_limit` if that is more. Both leave room for codes that round away from 0, in any
/// rounding mode.
inline constexpr float q16_norm_limit = 46300;
inline constexpr float q16_code_limit = 16382;

/// What comes before the codes of a block of a row of A.
struct Q16RowHeader {
  float scale;         ///< NaN unless the whole block is finite
  std::int32_t start;  ///< minus the sum of a0 a2 + a1 a3 over each four codes
};

/// From a whole block of `depth` codes to the next, in a row of A.
constexpr Index q16_row_block_bytes(Index depth) { return Index{sizeof(Q16RowHeader)} + 2 * depth; }

/// The same in a panel of B, where a group of scales and a group of starts come first.
constexpr Index q16_block_bytes(Index depth) { return (2 + depth / 2) * group_bytes; }

/// The bytes of a rounded row of `k` floats, in blocks of `block`. Codes fill whole cache lines.
constexpr Index q16_row_bytes(Index k, Index block) {
  return ceil_div(k, block) * Index{sizeof(Q16RowHeader)} + 2 * round_up(k, q16_block_multiple);
}

/// The bytes that `k` rows take in a panel of B.
constexpr Index q16_panel_bytes(Index k, Index block) {
  return (2 * ceil_div(k, block) + round_up(k, q16_step) / 2) * group_bytes;
}

/// Memory that the caller will need next: runs of `length` bytes that start `stride` apart. A
/// kernel prefetches that `part` of their bytes while it computes.
struct UpcomingRuns {
  const std::byte* first;
  Index stride = 0;
  Index length = 1;
  Range part{};
};

/// C = epilogue(A * B), from rounded operands. Each sum adds its blocks in the order given.
struct Q16Block {
  Index rows = 0;
  Index cols = 0;
  /// The parts of the reduction, each of one or more whole blocks. `in` counts bytes from the start
  /// of a row of A, and `k` bytes from the start of a panel of B.
  std::span<const Segment> segments{};
  Index block = 0;
  const std::byte* a = nullptr;
  Index a_row = 0;  ///< in bytes
  /// If set, it says where each row starts in A and in C, in place of their row strides.
  const Pixel* pixels = nullptr;
  const std::byte* b = nullptr;
  Index panel_bytes = 0;
  Matrix<float> c{};  ///< column stride 1
  Epilogue<float> epilogue{};
  bool continues = false;  ///< true if the sums start from C, and not from 0
  UpcomingRuns next{};
  /// If positive, the tiles prefetch their own B in place of `next`. They start at this byte of
  /// each panel, and keep pace with their reading.
  Index ahead = 0;
};

struct Q16Rounders {
  /// Rounds one block of each row of `x`, whose column stride is 1. If `picks` is set, it lists the
  /// rows to take. Their results lie `row_bytes` apart.
  void (*round_rows)(Matrix<const float> x, const Index* picks, Index rows, Index depth,
                     std::byte* to, Index row_bytes);
  /// Rounds one block of each column of float panels, and pads the last panel of codes with zeros.
  /// Row i is first multiplied by `factors[i]`, unless `factors` is null.
  void (*round_columns)(Panels<float> x, const float* factors, Index depth, Index cols,
                        std::byte* to, Index panel_bytes);
};

/// Rounds `k` floats of each row, in blocks of `block`.
inline void round_rows_in_blocks(const Q16Rounders& kernels, Matrix<const float> x,
                                 const Index* picks, Index rows, Index k, Index block,
                                 std::byte* to, Index row_bytes) {
  for (Index first = 0; first < k; first += block, to += q16_row_block_bytes(block))
    kernels.round_rows(x.from(0, first), picks, rows, std::min(block, k - first), to, row_bytes);
}

/// The same for `k` rows of float panels.
inline void round_panels(const Q16Rounders& kernels, Panels<float> floats, Index k, Index cols,
                         Index block, std::byte* to, Index panel_bytes) {
  for (Index first = 0; first < k; first += block, to += q16_block_bytes(block)) {
    kernels.round_columns({floats.data + first * floats.row, floats.row, floats.panel}, nullptr,
                          std::min(block, k - first), cols, to, panel_bytes);
  }
}

struct Q16Kernels : SumKernels<float>, Q16Rounders {
  void (*multiply)(const Q16Block& block);
  const MatmulKernels<float>* floats;  ///< which bring a raw B into panels
};

// Defined in simd/tables.hpp. `T` is `float`.
template <class T>
const Q16Rounders& q16_rounders(Isa isa);
template <class T>
Q16Kernels q16_kernels(KernelChoice kernel);

}  // namespace kdispatch::detail
