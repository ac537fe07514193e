// The kernels for weights in the layout of packed_layout.hpp, under the contract of matmul.hpp.
// They all broadcast 32-bit words of A against what they decode from the words of B, and differ in
// what a word holds. They work on whole panels, and leave their sums in scratch.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/plan/matmul_schedule.hpp"

namespace kdispatch::detail {

/// What `quantize_activations` rounds to, in plain C++: 255 even steps that span part of a row.
class ByteSteps {
 public:
  ByteSteps(Matrix<const float> row, Index count) {
    for (Index i = 0; i < count; ++i)
      largest_ = std::isnan(row(0, i)) ? row(0, i) : std::max(largest_, std::abs(row(0, i)));
  }

  float nearest(float value) const {
    const float steps = value * (127 / largest_);
    return (steps - std::remainder(steps, 1.0F)) * (largest_ * (1.0F / 127));
  }

 private:
  float largest_ = least_quantized_range;
};

/// Of the codes of a quantized run of A.
struct RunSummary {
  float scale;
  std::int32_t sum;
  std::int32_t start;  ///< the sum to start from, which takes the middle code off B
};

inline constexpr Index chunk_units = chunk_depth / longest_run;
inline constexpr Index most_chunk_runs = chunk_depth / 16;

/// A chunk of a row of A, rounded for one of GGUF's formats.
struct RoundedChunk {
  std::array<std::int32_t, chunk_depth / 4> words;  ///< four codes in each
  /// For each run: the sum to start from, which takes the bias off B's codes; or if they have none,
  /// the sum of A's codes as a float.
  std::array<std::int32_t, most_chunk_runs> terms;
  std::array<float, chunk_units> scales;  ///< of the block that starts at each 32
};

/// sums += A * B, over rows `ks` of B. Each sum takes its terms by ascending k.
struct LowpBlock {
  Index rows = 0;
  Index cols = 0;
  Range ks{};                            ///< whole runs
  Matrix<const std::byte> a{};           ///< from `ks.begin` on
  Matrix<const RunSummary> summaries{};  ///< from `ks.begin` on, if A is quantized; row stride 1
  Matrix<const RoundedChunk> chunks{};   ///< the same, in place of both for GGUF's formats
  const PackedLayout* layout = nullptr;
  const std::byte* b = nullptr;  ///< the first panel
  Index ahead = 0;               ///< how many bytes on the part of B lies that is needed next
  bool shares_ahead = false;     ///< whether each row of tiles prefetches only its share of that
  Matrix<float> sums{};          ///< for int8 weights, the bits of integers that wrap around
  bool starts = true;            ///< whether the sums start from 0
};

/// The way along a panel for the rows `ks`, in bytes from the panel's start.
struct BlockWalk {
  BlockWalk(const PackedLayout& layout, Range ks)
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

/// The same in chunks.
struct ChunkWalk {
  ChunkWalk(const PackedLayout& layout, Range ks)
      : panel_bytes(layout.panel_bytes()),
        chunk_bytes(layout.header_at(chunk_depth)),
        first(ks.begin / chunk_depth * chunk_bytes) {}

  Index panel_bytes;
  Index chunk_bytes;
  Index first;
};

/// What zero points add to a row of integer sums: column_terms - row_sum * zero_points.
struct Correction {
  const std::uint32_t* zero_points;
  const std::uint32_t* column_terms;
  const float* scales;  ///< if set, the sums become floats
};

/// Lays out `layout.k` rows and `layout.n` columns of 16-bit floats or int8, but for the headers.
using Encoder = void (*)(AnyMatrix b, const PackedLayout& layout, std::byte* panels);

/// For one weight format and one form of A. What they do not need is null.
struct LowpKernels : SumKernels<float> {
  /// Of an element of A as `multiply` takes it: 4 for float, or less for integers and bfloat16.
  Index a_bytes;
  /// What the tile takes off each code of int8 weights, or `round` off those of GGUF's formats.
  int code_offset;
  int rows_in_tile;  ///< at most
  void (*multiply)(const LowpBlock& block);

  /// The ways to prepare a row of A. `quantize` writes whole runs. `shift` writes
  /// (a ^ flip) - shift, and returns the sum of those.
  void (*narrow)(AnyMatrix from, Matrix<bfloat16> to, Index rows, Index cols) = nullptr;
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols) = nullptr;
  void (*quantize)(const float* a, Index k, Index run, std::byte* codes,
                   Matrix<RunSummary> summaries) = nullptr;
  void (*round)(const float* a, Index k, int code_offset, Matrix<RoundedChunk> chunks) = nullptr;
  std::uint32_t (*shift)(const std::uint8_t* a, Index k, int flip, int shift,
                         std::byte* codes) = nullptr;

  /// Two ways to prepare B. The second writes a block's part of quantized weights as floats.
  Encoder encode = nullptr;
  void (*expand)(const LowpBlock& block, const PackedLayout& floats, std::byte* panels) = nullptr;
  void (*multiply_expanded)(const LowpBlock& block) = nullptr;

  void (*correct)(const float* sums, float* to, Index cols, std::uint32_t row_sum,
                  const Correction& correction) = nullptr;
};

// Defined in simd/tables.hpp. `B` is the weights' element, or a `Coded` one if they are quantized.
template <class B>
LowpKernels lowp_kernels(Isa isa, ElementType type, LhsForm lhs);
template <class B>
Encoder encoder(Isa isa);

}  // namespace kdispatch::detail
