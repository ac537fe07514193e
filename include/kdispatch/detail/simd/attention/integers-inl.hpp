// The micro-kernels of attention's products in integers, for `quantize_activations` on x86. They
// rest on the instruction that multiplies two pairs of 16-bit integers in each 32-bit lane. `Dot`
// means that the CPU has VNNI, which also accumulates in the same instruction, and can multiply
// four pairs of bytes instead. Prefill runs on matmul's low-precision tile, and decode on the
// passes of decode-inl.hpp.
#ifndef KDISPATCH_INTEGERS_INL
#define KDISPATCH_INTEGERS_INL

#include <cassert>

#include "kdispatch/detail/simd/attention/decode-inl.hpp"
#include "kdispatch/detail/simd/attention/round-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Tells the low-precision tile how to multiply words of two 16-bit integers.
template <bool Dot>
struct PairCodec {
  using Sum = std::int32_t;
  using Origin = NoOrigin;
  using V = Vec<Sum>;
  static constexpr int parts = 1;
  static constexpr bool by_pairs = false;
  static constexpr bool in_cache = true;
  static constexpr bool has_starts = false;

  static HWY_INLINE V decode(const std::byte* group, Index col, int /*part*/, NoOrigin /*none*/) {
    return load_words<Sum>(group, col);
  }
  static HWY_INLINE V mul_add(V sum, V a, V b) { return add_short_pairs<Dot>(sum, a, b); }
};

/// The same for words of four bytes. VNNI needs one unsigned operand, which here is A.
struct QuadCodec : PairCodec<true> {
  static constexpr bool has_starts = true;

  template <class Words>
  static HWY_INLINE Words mul_add(Words sum, Words a, Words b) {
    return add_byte_quads<true>(sum, b, a);
  }
};

/// Computes `rows` of C, in `Vectors` vectors from column `col` on, and scales the sums to floats.
template <class Codec, int Rows, int Vectors>
HWY_NOINLINE void multiply_word_tiles(const WordBlock& block_arg, Range rows, Index col) {
  constexpr Index bytes = sizeof(std::int32_t);
  const WordBlock block = block_arg;
  const LowpBlock operands{
      .cols = block.cols,
      .a = {reinterpret_cast<const std::byte*>(block.a.data), block.a.row * bytes},
      .b = reinterpret_cast<const std::byte*>(block.b.words)};
  const Tag<float> d;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    LowpTile<Codec, Rows, Vectors> tile(operands, block.b.stride * bytes, row, col, lowp_width);
    const auto finish = [&](int r, int v, Vec<std::int32_t> sum) KDISPATCH_LAMBDA {
      if (Rows % 4 == 0 && row + r >= rows.end) return;
      Vec<float> scale = hn::LoadU(d, block.b.scales + col + v * lanes<float>);
      if (block.a_scales != nullptr) scale = hn::Mul(scale, splat(block.a_scales[row + r]));
      float* const to = block.c + (row + r) * width<float> + col + v * lanes<float>;
      const Vec<float> before = block.adds ? hn::LoadU(d, to) : hn::Zero(d);
      hn::StoreU(hn::MulAdd(hn::ConvertTo(d, sum), scale, before), d, to);
    };
    const auto start = [&](int /*r*/, int v) KDISPATCH_LAMBDA {
      if (!Codec::has_starts) return splat<std::int32_t>(0);
      return hn::LoadU(Tag<std::int32_t>(), block.b.starts + col + v * lanes<float>);
    };
    tile.sum_between(start, {.a_step = block.a.col * bytes}, block.words, finish);
  }
}

/// Computes a `WordBlock`. The last rows, and a block narrower than a panel, use tiles that may
/// read past A's last row.
template <class Codec>
void multiply_words(const WordBlock& block) {
  assert(block.cols <= width<float> && block.cols % lanes<float> == 0);
  if (block.cols < width<float>) {
    for (Index col = 0; col < block.cols; col += lanes<float>)
      multiply_word_tiles<Codec, narrow_tile_rows, 1>(block, {0, block.rows}, col);
    return;
  }
  constexpr int rows = integer_kernel(target_isa).mr();
  Index tall = round_down(block.rows, rows);
  if (tall > 0 && (block.rows - tall + rows) % 4 == 0 && tall < block.rows) tall -= rows;
  multiply_word_tiles<Codec, rows, panel_vectors>(block, {0, tall}, 0);
  multiply_word_tiles<Codec, 4, panel_vectors>(block, {tall, block.rows}, 0);
}

/// Two codes of an 8-bit cache, which the dot tile widens into one lane.
template <bool Dot>
struct BytePair : PairCodec<Dot> {
  std::array<std::int8_t, 2> codes;
};

/// Adds weights * V for one tile of an 8-bit cache, two keys at a time. Each lane holds the same
/// element of both keys' values. Interleaving works within 128-bit blocks, so it shuffles the
/// columns of each two vectors of sums; `add_row` puts them back in order once, at the end.
template <bool Dot>
struct ValuePairTile {
  using Sum = std::int32_t;
  static constexpr Index keys_in_step = 2;
  static constexpr bool has_edges = false;

  template <int Rows, int Vectors>
  static HWY_NOINLINE void run(const DecodeBlock& block, Index row, Index col,
                               PrefetchPacer& pacer_arg) {
    assert(block.dim % (2 * lanes<Sum>) == 0 && block.a_scales != nullptr);
    PrefetchPacer pacer = pacer_arg;
    static constexpr std::array<std::byte, Vectors * lanes<Sum>> zeros{};
    Registers<Vecs<Sum, Vectors>, Rows> sums;
    std::array<const std::int16_t*, Rows> weights;
    KDISPATCH_FOR_ROWS {
      weights[r] = reinterpret_cast<const std::int16_t*>(block.a.from(row + r, 0).data);
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = splat<Sum>(0);
    }
    const Index stride = block.cached.stride;
    Index end = 0;
    for (const PageRows page : block.cached.pages) {
      Index key = std::exchange(end, end + page.count);
      for (Index at = col; key < end; key += 2, at += 2 * stride) {
        pacer.step();
        const std::byte* const second = key + 1 < end ? page.first + at + stride : zeros.data();
        KDISPATCH_UNROLL
        for (int v = 0; v < Vectors; v += 2) {
          const auto both = interleaved(shorts(page.first + at, v), shorts(second, v));
          KDISPATCH_FOR_ROWS {
            Sum word = 0;
            std::memcpy(&word, weights[r] + key, sizeof(word));
            KDISPATCH_UNROLL
            for (int i = 0; i < 2; ++i)
              sums[r][v + i] =
                  add_short_pairs<Dot>(sums[r][v + i], splat(word), cast_to<Sum>(both[i]));
          }
        }
      }
    }
    KDISPATCH_FOR_ROWS add_row<Vectors>(sums[r], block.a_scales[row + r],
                                        &block.result(row + r, col));
    pacer_arg = pacer;
  }

 private:
  static HWY_INLINE auto shorts(const std::byte* row, int v) {
    const auto* const pairs = reinterpret_cast<const BytePair<Dot>*>(row + v * lanes<Sum>);
    const auto words = load_as(Tag<Sum>(), pairs);
    return hn::BitCast(hn::Repartition<std::int16_t, hn::DFromV<decltype(words)>>(), words);
  }

  template <int Vectors>
  static HWY_INLINE void add_row(const Vecs<Sum, Vectors>& sums, float scale, float* result) {
    std::array<Sum, Vectors * lanes<Sum>> ordered;
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store_blocks(in_register(sums[v]), StridedRows<Sum>{&ordered[v / 2 * 2 * lanes<Sum>], 2}, 0,
                   v % 2 * block_lanes<Sum>);
    }
    const Tag<float> d;
    KDISPATCH_UNROLL
    for (Index at = 0; at < Index{ordered.size()}; at += lanes<Sum>) {
      const Vec<float> sum = hn::ConvertTo(d, hn::LoadU(Tag<Sum>(), &ordered[at]));
      hn::StoreU(hn::MulAdd(sum, splat(scale), hn::LoadU(d, result + at)), d, result + at);
    }
  }
};

template <class T, bool Dot>
IntegerKernels integer_table() {
  using Keys = std::conditional_t<Dot, std::uint8_t, std::int16_t>;
  using Scores = std::conditional_t<Dot, QuadCodec, PairCodec<Dot>>;
  constexpr int codes = 4 / sizeof(Keys);
  return {{codes, round_rows<Keys, T>, round_panel<codes, T>, multiply_words<Scores>},
          {2, round_row_pairs<T>, round_panel<2, T>, multiply_words<PairCodec<Dot>>}};
}

template <class T>
IntegerKernels integer_table_for([[maybe_unused]] KernelChoice kernel) {
  if constexpr (multiplies_pairs(target_isa) && sizeof(T) != 0) {
    return kernel->instruction == Instruction::ByteDot ? integer_table<T, true>()
                                                       : integer_table<T, false>();
  } else {
    return {};
  }
}

template <class T, bool Dot>
inline constexpr DecodeKernels byte_table{run_decode_tiles<ScorePass<std::int32_t, BytePair<Dot>>>,
                                          run_decode_tiles<ValuePass<ValuePairTile<Dot>>>};

template <class B, class T = float>
CacheKernels cache_table_for([[maybe_unused]] KernelChoice kernel) {
  CacheKernels table = cache_table<B>;
  if constexpr (std::is_integral_v<B> && multiplies_pairs(target_isa)) {
    table.integers =
        kernel->instruction == Instruction::ByteDot ? byte_table<T, true> : byte_table<T, false>;
    table.round = round_rows<std::int16_t, T>;
  }
  return table;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
