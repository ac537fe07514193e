// The kernels for weights in the layout of coded_matrix.hpp, under the contract of kernels.hpp.
// They all broadcast 32-bit words of A against what they decode from the words of B, and differ in
// what a word holds. They work on whole panels, and leave their sums in scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"

namespace kdispatch::detail {

/// What meets in a product, as A times B.
enum class Coding : std::uint8_t {
  F32xBf16,
  F32xF16,
  Bf16xBf16,  ///< the same kernel as F32xBf16, unless the CPU multiplies pairs of bfloat16
  F32xQ8,
  F32xQ4,
  I8xI8,
  I7xI8,  ///< the same kernel, unless the CPU multiplies bytes only in pairs, which can saturate
  Q8xQ8,
  Q8xQ4,
};

/// Of the codes of a quantized run of A.
struct RunSummary {
  float scale;
  std::int32_t sum;
  std::int32_t start;  ///< the sum to start from, which takes the middle code off B
};

/// A tile may write this many sums past a row's last column.
inline constexpr Index spare_columns = 8 * coded_width;

/// sums += A * B, over rows `ks` of B. Each sum takes its terms by ascending k.
struct CodedBlock {
  Index rows = 0;
  Index cols = 0;
  Range ks{};                            ///< whole runs
  Matrix<const std::byte> a{};           ///< from `ks.begin` on
  Matrix<const RunSummary> summaries{};  ///< from `ks.begin` on, if A is quantized; row stride 1
  const CodedLayout* layout = nullptr;
  const std::byte* b = nullptr;  ///< the first panel
  Index ahead = 0;               ///< how many bytes on the part of B lies that is needed next
  Matrix<float> sums{};          ///< for I8xI8, the bits of integers that wrap around
  bool starts = true;            ///< whether the sums start from 0
};

/// The way along a panel for the rows `ks`, in bytes from the panel's start.
struct BlockWalk {
  BlockWalk(const CodedLayout& layout, Range ks)
      : panel_bytes(layout.panel_bytes()),
        first_header(layout.header_at(ks.begin)),
        first_group(layout.group_at(ks.begin)),
        bytes(layout.group_at(ks.end) - first_group),
        runs(ks.size() / layout.run()),
        run_groups(layout.run() / layout.group_depth()),
        block_runs(layout.block / layout.run()),
        first_runs(block_runs - ks.begin % layout.block / layout.run()),
        header_bytes(layout.header_bytes()),
        zero_points_at(layout.has_zero_points ? layout.scale_bytes() : 0),
        scale_type(layout.scale_type),
        middle(layout.middle()) {}

  Index panel_bytes;
  Index first_header;
  Index first_group;
  Index bytes;
  Index runs;
  Index run_groups;
  Index block_runs;
  Index first_runs;  ///< that are left in the first block
  Index header_bytes;
  Index zero_points_at;  ///< in a header; 0 if there are none
  ElementType scale_type;
  std::int32_t middle;
};

/// What zero points add to a row of integer sums: column_terms - row_sum * zero_points.
struct Correction {
  const std::uint32_t* zero_points;
  const std::uint32_t* column_terms;
  const float* scales;  ///< if set, the sums become floats
};

struct CodedKernels {
  /// Of an element of A as `multiply` takes it: 4 for float, or less for integers and bfloat16.
  Index a_bytes;
  /// What I8xI8 takes off each code of B.
  int code_offset;
  int rows_in_tile;  ///< at most
  void (*multiply)(const CodedBlock& block);
  /// Applies the epilogue to a contiguous row. It may change `sums`.
  void (*finish)(float* sums, Index cols, const Epilogue<float>& epilogue, float* c);
  /// For F32xQ8 and F32xQ4, where many rows share the work of decoding: writes the block's part
  /// of B as coded floats, and multiplies a block of those.
  void (*expand)(const CodedBlock& block, const CodedLayout& floats, std::byte* panels) = nullptr;
  void (*multiply_expanded)(const CodedBlock& block) = nullptr;
  /// For Q8xQ8 and Q8xQ4: writes whole runs.
  void (*quantize)(const float* a, Index k, Index run, std::byte* codes,
                   Matrix<RunSummary> summaries) = nullptr;
  /// For I8xI8: writes (a ^ flip) - shift, and returns the sum of those.
  std::uint32_t (*shift)(const std::uint8_t* a, Index k, int flip, int shift,
                         std::byte* codes) = nullptr;
  void (*correct)(float* sums, Index cols, std::uint32_t row_sum,
                  const Correction& correction) = nullptr;
};

/// Lays out `layout.k` rows and `layout.n` columns of 16-bit floats or int8, but for the headers.
template <class B>
using Encoder = void (*)(Matrix<const B> b, const CodedLayout& layout, std::byte* panels);

// Defined in simd/tables.hpp.
template <Coding coding>
const CodedKernels& coded_kernels(Isa isa);
template <class B>
Encoder<B> encoder(Isa isa);

}  // namespace kdispatch::detail
