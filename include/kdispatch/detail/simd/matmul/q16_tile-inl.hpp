// The register tile for 16-bit codes, on which `Precision::Fast` runs matmul, convolution and
// attention. kernels/q16.hpp explains the method.
//
// A step takes four codes along k, which are two words of each row of A and of each column of B. A
// plain row then needs two multiplications for each vector of sums, and a row with the fast inner
// product (FIP) needs one, and two additions. The sums are exact, so both give the same bits.
//
// The registers hold the sums, two vectors of B for each column of them, two words of A and two
// temporaries: 4 x 2 sums fill 16 registers, and 5 x 4 fill 32.
#ifndef KDISPATCH_Q16_TILE_INL
#define KDISPATCH_Q16_TILE_INL

#include <cstring>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/simd/dot_products-inl.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// The part of a row of the table of micro-kernels that shapes the inner loop.
struct Q16Method {
  bool dot;  ///< true with VNNI
  bool fip;
};

constexpr Q16Method method_of(const MicroKernel& kernel) {
  return {kernel.instruction == Instruction::ShortDot, kernel.lhs == LhsForm::Q16WithStarts};
}

/// Lower tiles wait on B, and gain nothing from the fast inner product.
constexpr Q16Method method_for_rows(Q16Method method, int rows) {
  return {method.dot, method.fip && rows > 2};
}

/// What the first block's sums are added to.
template <Index Count>
alignas(cache_line) inline constexpr std::array<float, Count> zero_totals{};

template <Q16Method Method, int Rows, int Vectors>
class Q16Tile {
 public:
  using Row = TileRow<Tag<float>, Vectors, false>;
  static constexpr int panel_span = std::min<int>(Vectors, lowp_width / lanes<float>);
  static constexpr int panels = Vectors / panel_span;
  static constexpr Index cols = Vectors * lanes<float>;

  /// The tile's columns start at `col`. Any panel past the last of B's `b_cols` reads that again.
  HWY_INLINE Q16Tile(const std::array<const std::byte*, Rows>& a, const std::byte* b,
                     Index panel_bytes, Index col, Index b_cols)
      : a_(a) {
    KDISPATCH_UNROLL
    for (int p = 0; p < panels; ++p) {
      const Index first = std::min(col + p * lowp_width, (b_cols - 1) & -lowp_width);
      b_[p] = b + word_offset(p == 0 ? col : first, panel_bytes);
    }
  }

  /// Begins the block whose header is `b_at` bytes into the panels. `start(r)` is row r's own.
  template <class Start>
  HWY_INLINE void begin(Index b_at, const Start& start) {
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      sums_[r][v] = ShortPairSums<Method.dot>(
          uses_fip(r) ? hn::Add(splat<std::int32_t>(start(r)), from_b(v, b_at + group_bytes))
                      : splat<std::int32_t>(0));
    });
  }

  /// Adds the `depth` codes of that block. In A they start at `a_at`, and their words lie `a_word`
  /// apart. Each step calls `prefetch` with the starts of the tile's panels.
  template <class Prefetch>
  HWY_INLINE void accumulate(Index a_at, Index a_word, Index b_at, Index depth,
                             Prefetch& prefetch) {
    b_at += 2 * group_bytes;
    const Index end = b_at + ((depth + q16_step - 1) & -q16_step) * (group_bytes / 2);
    do {
      prefetch(b_);
      step(opaque(a_at), a_word, opaque(b_at));
      a_at += 2 * a_word;
      b_at += 2 * group_bytes;
    } while (b_at != end);
    // Or else GCC keeps a second copy of each sum through the loop, for the code after it.
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v].hold(); });
  }

  /// Returns `before` plus the block's sums in row r, times the scales of their columns and then
  /// the row's `scale`. The product of the two scales might underflow. With `HugeB`, the row's
  /// scale goes first wherever the column's could overflow the sum by itself.
  template <bool HugeB = false>
  HWY_INLINE Row scaled_row(int r, Index b_at, float scale, const float* before) const {
    const Tag<float> d;
    Row row;
    KDISPATCH_FOR_VECTORS {
      Vec<float> first = cast_to<float>(from_b(v, b_at));
      Vec<float> second = splat(scale);
      if constexpr (HugeB) {
        const auto swaps = hn::RebindMask(d, is_huge(from_b(v, b_at)));
        second = hn::IfThenElse(swaps, first, second);
        first = hn::IfThenElse(swaps, splat(scale), first);
      }
      const Vec<float> sum = hn::Mul(hn::ConvertTo(d, sums_[r][v].total()), first);
      row[v] = in_register(hn::MulAdd(sum, second, hn::LoadU(d, before + v * lanes<float>)));
    }
    return row;
  }

  HWY_INLINE bool has_huge_b(Index b_at) const {
    Words largest = from_b(0, b_at);
    KDISPATCH_UNROLL
    for (int v = 1; v < Vectors; ++v) largest = hn::Max(largest, from_b(v, b_at));
    return !hn::AllFalse(Tag<std::int32_t>(), is_huge(largest));
  }

 private:
  using Words = Vec<std::int32_t>;

  /// For the bits of scales.
  static HWY_INLINE auto is_huge(Words scales) {
    return hn::Gt(scales, splat(std::bit_cast<std::int32_t>(0x1p96F)));
  }

  /// With VNNI a plain row needs no adder, so alternating the two kinds keeps all of a Zen 5's four
  /// vector units busy.
  static constexpr bool uses_fip(int r) {
    return Method.fip && (!Method.dot || registers < 32 || r % 2 == 0);
  }

  template <class Function>
  static HWY_INLINE void for_each_sum(const Function& function) {
    KDISPATCH_FOR_ROWS { KDISPATCH_FOR_VECTORS function(r, v); }
  }

  HWY_INLINE Words from_b(int v, Index at) const {
    const auto* const words = reinterpret_cast<const std::int32_t*>(b_[v / panel_span] + at);
    return hn::LoadU(Tag<std::int32_t>(), words + v % panel_span * lanes<float>);
  }

  HWY_INLINE Words from_a(int r, Index at) const {
    std::int32_t word = 0;
    std::memcpy(&word, a_[r] + at, sizeof(word));
    return in_register(splat(word));
  }

  HWY_INLINE void step(Index a_at, Index a_word, Index b_at) {
    limit_hoisting();
    if constexpr (Method.fip) {
      Vecs<std::int32_t, Vectors> first;
      Vecs<std::int32_t, Vectors> second;
      KDISPATCH_FOR_VECTORS {
        first[v] = in_register(from_b(v, b_at));
        second[v] = in_register(from_b(v, b_at + group_bytes));
      }
      KDISPATCH_FOR_ROWS {
        const Words a0 = from_a(r, a_at);
        const Words a1 = from_a(r, a_at + a_word);
        KDISPATCH_FOR_VECTORS {
          if (uses_fip(r)) {
            sums_[r][v].add(add_shorts(a0, second[v]), add_shorts(a1, first[v]));
          } else {
            sums_[r][v].add(a0, first[v]);
          }
        }
        KDISPATCH_FOR_VECTORS {
          if (!uses_fip(r)) sums_[r][v].add(a1, second[v]);
        }
      }
    } else {
      plain_half_step(a_at, b_at);
      plain_half_step(a_at + a_word, b_at + group_bytes);
    }
  }

  HWY_INLINE void plain_half_step(Index a_at, Index b_at) {
    Vecs<std::int32_t, Vectors> held;
    KDISPATCH_FOR_VECTORS held[v] = in_register(from_b(v, b_at));
    KDISPATCH_FOR_ROWS {
      limit_hoisting();
      const Words word = from_a(r, a_at);
      KDISPATCH_FOR_VECTORS sums_[r][v].add(word, held[v]);
    }
  }

  ShortPairSums<Method.dot> sums_[Rows][Vectors];
  std::array<const std::byte*, Rows> a_;
  std::array<const std::byte*, panels> b_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
