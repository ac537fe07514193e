// The micro-kernels of prefill's products in integers, on x86. They run on matmul's tiles, and
// write straight to a panel: the one for 16-bit codes, and with VNNI the low-precision one for
// 8-bit scores.
#ifndef KDISPATCH_INTEGER_PREFILL_INL
#define KDISPATCH_INTEGER_PREFILL_INL

#include <cassert>

#include "kdispatch/detail/simd/attention/round-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_table-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Computes `rows` of C, in `Vectors` vectors from column `col` on. With `Partial`, the last tile
/// may have fewer rows.
template <Q16Method Method, int Rows, int Vectors, bool Partial>
HWY_NOINLINE void multiply_q16_tiles(const Q16PanelBlock& block_arg, Range rows, Index col) {
  const Q16PanelBlock block = block_arg;
  const auto in_cache = [](const auto& /*panels*/) {};
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    const StridedPlaces<Partial> places{row, rows.end - 1, 0};
    std::array<const std::byte*, Rows> a;
    KDISPATCH_FOR_ROWS a[r] = &block.a(places.row(r), 0);
    const auto header = [&](int r) KDISPATCH_LAMBDA {
      return reinterpret_cast<const Q16RowHeader*>(&block.headers(places.row(r), 0));
    };
    Q16Tile<Method, Rows, Vectors> tile(a, block.b, block.panel_bytes, col, block.cols);
    tile.begin(0, [&](int r) KDISPATCH_LAMBDA { return header(r)->start; });
    tile.accumulate(0, block.a.col, 0, block.depth, in_cache);
    // A sum that overflows is not finite, so its query is computed again.
    float* const c = block.c + row * width<float> + col;
    const float* const before = block.adds ? c : zero_totals<Rows * width<float>>.data();
    KDISPATCH_FOR_ROWS {
      if (Partial && row + r >= rows.end) break;
      tile.scaled_row(r, 0, header(r)->scale, before + r * width<float>)
          .store(c + r * width<float>, 0);
    }
  }
}

/// Covers a block with tiles of `Mr` rows and then tiles of `Mr` - 1, mixed so that their heights
/// add up to the block's wherever they can. A block of half a panel or less takes narrow tiles.
template <Q16Method Method, int Mr>
void multiply_q16_panel(const Q16PanelBlock& block) {
  assert(block.cols <= width<float> && block.cols % lanes<float> == 0);
  if (2 * block.cols <= width<float>) {
    for (Index col = 0; col < block.cols; col += lanes<float>)
      multiply_q16_tiles<Q16Method{Method.dot, false}, narrow_tile_rows, 1, true>(
          block, {0, block.rows}, col);
    return;
  }
  const Index lower = round_up(block.rows, Mr) - block.rows;
  const Index tall = std::max<Index>(block.rows - lower * (Mr - 1), 0);
  multiply_q16_tiles<Method, Mr, panel_vectors, false>(block, {0, tall}, 0);
  if (lower > 0)
    multiply_q16_tiles<Method, Mr - 1, panel_vectors, true>(block, {tall, block.rows}, 0);
}

/// Tells the low-precision tile how to multiply words of four bytes. VNNI needs one unsigned
/// operand, which here is A.
struct QuadCodec {
  using Sum = std::int32_t;
  using Origin = NoOrigin;
  static constexpr int parts = 1;
  static constexpr bool by_pairs = false;
  static constexpr bool in_cache = true;

  static HWY_INLINE Vec<Sum> decode(const std::byte* group, Index col, int /*part*/,
                                    NoOrigin /*none*/) {
    return load_words<Sum>(group, col);
  }
  template <class Words>
  static HWY_INLINE Words mul_add(Words sum, Words a, Words b) {
    return add_byte_quads<true>(sum, b, a);
  }
};

/// Computes `rows` of the scores, in `Vectors` vectors from column `col` on.
template <class T, int Rows, int Vectors>
HWY_NOINLINE void score_byte_tiles(const ByteScores& block_arg, Range rows, Index col) {
  constexpr Index bytes = sizeof(std::int32_t);
  const ByteScores block = block_arg;
  const BytePanel& queries = block.queries;
  const LowpBlock operands{
      .cols = block.cols,
      .a = {reinterpret_cast<const std::byte*>(block.keys), block.words * bytes},
      .b = reinterpret_cast<const std::byte*>(queries.words)};
  const Tag<T> d;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    LowpTile<QuadCodec, Rows, Vectors> tile(operands, queries.stride * bytes, row, col, lowp_width);
    const auto finish = [&](int r, int v, Vec<std::int32_t> sum) KDISPATCH_LAMBDA {
      if (Rows % 4 == 0 && row + r >= rows.end) return;
      const Index at = col + v * lanes<T>;
      const Vec<T> scale =
          hn::Mul(hn::LoadU(d, queries.scales + at), splat(block.key_scales[row + r]));
      hn::StoreU(hn::Mul(hn::ConvertTo(d, sum), scale), d,
                 block.scores + (row + r) * width<T> + at);
    };
    const auto start = [&](int /*r*/, int v) KDISPATCH_LAMBDA {
      return hn::LoadU(Tag<std::int32_t>(), queries.starts + col + v * lanes<T>);
    };
    tile.sum_between(start, {}, block.words, finish);
  }
}

/// The last rows, and a block narrower than a panel, use tiles that may read past the last key.
template <class T>
void score_bytes(const ByteScores& block) {
  assert(block.cols <= width<T> && block.cols % lanes<T> == 0);
  if (block.cols < width<T>) {
    for (Index col = 0; col < block.cols; col += lanes<T>)
      score_byte_tiles<T, narrow_tile_rows, 1>(block, {0, block.rows}, col);
    return;
  }
  constexpr int rows = integer_kernel(target_isa).mr();
  Index tall = round_down(block.rows, rows);
  if (tall > 0 && (block.rows - tall + rows) % 4 == 0 && tall < block.rows) tall -= rows;
  score_byte_tiles<T, rows, panel_vectors>(block, {0, tall}, 0);
  score_byte_tiles<T, 4, panel_vectors>(block, {tall, block.rows}, 0);
}

template <class T>
IntegerKernels integer_table_for([[maybe_unused]] KernelChoice chosen) {
  if constexpr (multiplies_pairs(target_isa) && sizeof(T) != 0) {
    return with_kernel_row<ElementType::Q16, IntegerKernels>(chosen, [](auto row) {
      constexpr MicroKernel kernel = micro_kernels[row()];
      IntegerKernels table{q16_round_table<T>,
                           multiply_q16_panel<method_of(kernel), kernel.on(target_isa).mr>,
                           round_values<T>, write_value_headers<T>};
      if constexpr (kernel.needs.byte_dot) {
        table.round_keys = round_rows<std::uint8_t, T>;
        table.round_queries = round_byte_panel<T>;
        table.score = score_bytes<T>;
      }
      return table;
    });
  } else {
    return {};
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
