// The contract of the kernels for weights of 16 bits or fewer, which this code calls `lowp`, for
// low precision. It extends that of matmul.hpp, and the weights lie as packed_layout.hpp says.
// Every such kernel broadcasts 32-bit words of A against what it decodes from 32-bit words of B.
// They take whole panels and leave their sums in scratch, so they need no forms for edges and no
// epilogue.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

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

/// The depth of the shortest run.
inline constexpr Index shortest_run = 16;

/// A pass is the codes that a tile sums before it widens the sum. That is a whole run, unless a sum
/// of 16 bits could overflow.
inline constexpr Index shortest_pass = 8;

/// A super-block of a row of A, rounded to 8 bits. A pass that starts at code i has the element
/// i / 8 of `initial_sums`. A run that starts there has the element i / 16 of `sums` and `scales`.
struct RoundedSuperBlock {
  std::array<std::int32_t, super_block / 4> words;  ///< four codes in each
  /// What a pass's sum starts from, so that the bias of B's unsigned codes cancels.
  std::array<std::int32_t, super_block / shortest_pass> initial_sums;
  /// Of a run's codes, for minimums and zero points.
  std::array<float, super_block / shortest_run> sums;
  std::array<float, super_block / shortest_run> scales;
  /// Where a format has factors, A has a scale for each 32 codes, and `sums` are multiplied by it.
  /// The tile applies those before B's scale, so huge ones could overflow. They are then all
  /// divided by this power of two, which the tile applies last.
  float common_scale;
};

/// sums += A * B, over rows `ks` of B. Each sum takes its terms by ascending k.
struct LowpBlock {
  Index rows = 0;
  Index cols = 0;
  Range ks{};                   ///< whole runs
  Matrix<const std::byte> a{};  ///< from `ks.begin` on
  /// In place of `a`, for the block-scaled tile. Its row stride is 1.
  Matrix<const RoundedSuperBlock> rounded{};
  const PackedLayout* layout = nullptr;
  const std::byte* b = nullptr;  ///< the first panel
  Index ahead = 0;               ///< the distance in bytes to the part of B that is needed next
  bool shares_ahead = false;     ///< true if each row of tiles prefetches only its share of that
  /// True if a lone row of A reads one stream of B and prefetches it. Otherwise it reads several.
  bool one_stream = false;
  Matrix<float> sums{};          ///< for int8 weights, the bits of integers that wrap around
  bool starts_from_zero = true;  ///< true if the sums start from 0
};

/// What a kernel needs to step along a panel over the rows `ks`. Places are in bytes from its
/// start.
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
        zero_code(layout.zero_code()) {}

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
  std::int32_t zero_code;
};

/// The same for a format with fixed blocks, whose super-blocks are all of one size.
struct SuperBlockWalk {
  SuperBlockWalk(const PackedLayout& layout, Range ks)
      : panel_bytes(layout.panel_bytes()),
        bytes(layout.header_at(super_block)),
        first(ks.begin / super_block * bytes) {}

  Index panel_bytes;
  Index bytes;
  Index first;
};

/// What zero points add to a row of integer sums: column_terms - row_sum * zero_points.
struct Correction {
  const std::uint32_t* zero_points;
  /// The part of the correction that is the same in every row. It is the offset that preparing took
  /// from A's values, times the sum of the column's weights, each less its zero point.
  const std::uint32_t* column_terms;
  const float* scales;  ///< if set, the sums become floats
};

/// Lays out `layout.k` rows and `layout.n` columns of 16-bit floats or int8, but for the headers.
using Encoder = void (*)(AnyMatrix b, const PackedLayout& layout, std::byte* panels);

/// The functions behind one row of the table of micro-kernels, for one format. The row's `kind` and
/// `lhs` say which of them a driver calls, and only those are set.
struct LowpKernels : SumKernels<float> {
  void (*multiply)(const LowpBlock& block) = nullptr;
  /// For `Integer`, what the tile subtracts from each code of B. For `BlockScaled`, the bias that
  /// remains in those codes, which `round` must cancel.
  int code_offset = 0;

  /// These two convert rows of A from and to the 16-bit type of the weights.
  void (*narrow)(AnyMatrix from, Matrix<bfloat16> to, Index rows, Index cols) = nullptr;
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols) = nullptr;
  /// For `BlockScaled`: rounds a row of A, and pads it to whole runs. `to` has a row for each
  /// digit.
  void (*round)(const float* a, Index k, Index run, int bias,
                Matrix<RoundedSuperBlock> to) = nullptr;
  /// For `Integer`: writes (a ^ flip) - shift for a row of A, and returns the sum of those. `flip`
  /// is 128 for int8, which makes its bytes unsigned, and 0 for uint8. `shift` then moves them into
  /// the signed range that the tile takes.
  std::uint32_t (*shift)(const std::uint8_t* a, Index k, int flip, int shift,
                         std::byte* codes) = nullptr;
  /// For `Integer`: applies the zero points and the scales to a row of sums.
  void (*correct)(const float* sums, float* to, Index cols, std::uint32_t row_sum,
                  const Correction& correction) = nullptr;

  Encoder encode = nullptr;  ///< packs a raw B
  /// For `Expanding`: writes the block's part of B as floats, which `multiply` then takes.
  void (*expand)(const LowpBlock& block, const PackedLayout& floats, std::byte* panels) = nullptr;
};

// Defined in simd/tables.hpp. `B` is the weights' element, or a `Coded` one if they are quantized.
template <class B>
LowpKernels lowp_kernels(KernelChoice kernel);
template <class B>
Encoder encoder(Isa isa);

/// The only way to make a matrix in one of GGUF's formats. `B` is `GgufByte`.
template <class B>
PackedMatrix gguf_matrix(const PackedLayout& layout, std::shared_ptr<const std::byte> data) {
  PackedMatrix matrix{layout, std::move(data)};
  matrix.gguf_kernels = lowp_kernels<B>;
  return matrix;
}

}  // namespace kdispatch::detail
