// The micro-kernels of decode's products in integers, for an 8-bit cache with
// `quantize_activations` on x86. They rest on the instruction that multiplies two pairs of 16-bit
// integers in each 32-bit lane, and run on the passes of decode-inl.hpp. `Dot` means that the CPU
// has VNNI, which also accumulates in the same instruction.
#ifndef KDISPATCH_INTEGER_DECODE_INL
#define KDISPATCH_INTEGER_DECODE_INL

#include <cassert>

#include "kdispatch/detail/simd/attention/decode-inl.hpp"
#include "kdispatch/detail/simd/attention/round-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Two codes of an 8-bit cache, which the dot tile widens into one lane.
template <bool Dot>
struct BytePair {
  template <class V>
  static HWY_INLINE V mul_add(V sum, V a, V b) {
    return add_short_pairs<Dot>(sum, a, b);
  }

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
      KDISPATCH_FOR_VECTORS sums[r][v] = splat<Sum>(0);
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
    KDISPATCH_FOR_VECTORS {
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
