// The loops around the low-precision tile, and the table for each format and form of A.
#ifndef KDISPATCH_LOWP_MULTIPLY_INL
#define KDISPATCH_LOWP_MULTIPLY_INL

#include "kdispatch/detail/simd/matmul/lowp_rows-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Few rows take more vectors, to hide latency and to read several streams.
template <class Codec>
constexpr int lowp_vectors(int rows) {
  if (is_fallback || rows > 2) return panel_vectors;
  return rows == 1 && !decodes_exactly<Codec> ? 8 : 4;
}

template <class Codec>
inline constexpr int most_lowp_rows = lowp_tile_rows(target_isa,
                                                     Codec::scaled ||
                                                         std::is_integral_v<typename Codec::Sum>);

/// The row of tiles at `row`. It prefetches what the block needs next.
template <class Codec, int Rows>
HWY_NOINLINE void run_lowp_tiles(const LowpBlock& shared, const BlockWalk& shared_walk, Index row) {
  using Sums = LowpTile<Codec, Rows, lowp_vectors<Codec>(Rows)>;
  const LowpBlock block = shared;
  const BlockWalk walk = shared_walk;
  const Index groups = walk.runs * walk.run_groups;
  const Index sharers = block.shares_ahead ? block.rows : Rows;
  const Index ahead = block.ahead + (block.shares_ahead ? walk.bytes * row / sharers : 0);
  const typename Sums::Cursor start{0, walk.first_group, walk.first_group + ahead,
                                    ceil_div(walk.bytes * Rows, groups * sharers)};
  const Index apart = ceil_div(block.cols, Sums::strips * Sums::strip_cols) * Sums::strip_cols;
  for (Index col = 0; col < apart; col += Sums::strip_cols) {
    Sums tile(block, walk.panel_bytes, row, col, apart);
    if constexpr (decodes_exactly<Codec>) {
      tile.sum_exact(block, walk, start);
    } else if constexpr (Codec::scaled) {
      tile.sum_rounded(block, walk, start, row);
    } else {
      tile.sum_plain(block, start, groups);
    }
  }
}

template <class Codec, int Rows>
HWY_INLINE void run_lowp_rows(const LowpBlock& block, const BlockWalk& walk, Range rows) {
  if constexpr (Rows > 1) {
    if (rows.size() < Rows) return run_lowp_rows<Codec, Rows - 1>(block, walk, rows);
  }
  run_lowp_tiles<Codec, Rows>(block, walk, rows.begin);
}

template <class Codec>
void multiply_lowp(const LowpBlock& block) {
  constexpr int most_rows = most_lowp_rows<Codec>;
  const BlockWalk walk(*block.layout, block.ks);
  const Index tiles = ceil_div(block.rows, most_rows);
  for (Index tile = 0; tile < tiles; ++tile)
    run_lowp_rows<Codec, most_rows>(block, walk, even_part(block.rows, tiles, tile));
}

template <class Codec>
constexpr LowpKernels lowp_table() {
  using Element = typename Codec::Element;
  LowpKernels table{
      {}, sizeof(Element), Codec::code_offset, most_lowp_rows<Codec>, multiply_lowp<Codec>};
  if constexpr (std::is_integral_v<Element> && Codec::scaled) {
    table.quantize = quantize_row<Codec>;
  } else if constexpr (std::is_integral_v<Element>) {
    table.shift = shift_row<Element>;
    table.correct = correct_row<float>;
  } else if constexpr (decodes_exactly<Codec>) {
    table.expand = expand_panels<Codec>;
    table.multiply_expanded = multiply_lowp<F32Codec>;
  }
  return table;
}

/// Picks the codec from the format's row, the form of A and the CPU's optional instructions.
template <ElementType Type>
LowpKernels lowp_table_for([[maybe_unused]] LhsForm lhs) {
  constexpr Format format = format_of(Type);
  if constexpr (format.code == CodeKind::Float16) {
    return lowp_table<F16Codec<float16>>();
  } else if constexpr (format.code == CodeKind::Bfloat16) {
    if constexpr (may_have_bfloat16_dot) {
      if (lhs == LhsForm::Bfloat16 && extensions<target_isa>().bfloat16_dot)
        return lowp_table<Bf16PairCodec<bfloat16>>();
    }
    return lowp_table<Bf16Codec>();
  } else {
    constexpr bool scaled = is_quantized(Type);
    if constexpr (scaled) {
      if (lhs == LhsForm::Real) return lowp_table<ExactCodec<format.bits>>();
    }
    using Plain = IntegerCodec<format.bits, scaled, false>;
    if constexpr (Plain::widens) {
      if (lhs == (scaled ? LhsForm::Coarse : LhsForm::SevenBits) &&
          !(may_have_byte_dot && extensions<target_isa>().byte_dot))
        return lowp_table<SmallIntegerCodec<Plain>>();
    }
    return with_integer_codec<format.bits, scaled>(
        []<class Codec>(Codec /*codec*/) { return lowp_table<Codec>(); });
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
