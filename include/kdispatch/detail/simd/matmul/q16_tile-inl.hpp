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

template <Q16Method Method, int Rows, int Vectors>
class Q16Tile {
 public:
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

  /// Adds the `steps` of that block. In A they start at `a_at`, and their words lie `a_word` apart.
  /// `prefetch(panel)` is called in each step for each panel, and then `prefetch.advance()`.
  template <class Prefetch>
  HWY_INLINE void accumulate(Index a_at, Index a_word, Index b_at, Index steps,
                             Prefetch& prefetch) {
    b_at += 2 * group_bytes;
    const Index end = b_at + steps * 2 * group_bytes;
    do {
      KDISPATCH_UNROLL
      for (int p = 0; p < panels; ++p) prefetch(b_[p]);
      prefetch.advance();
      step(opaque(a_at), a_word, opaque(b_at));
      a_at += 2 * a_word;
      b_at += 2 * group_bytes;
    } while (b_at != end);
    // Or else GCC keeps a second copy of each sum through the loop, for the code after it.
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v].hold(); });
  }

  /// to = from + the block's sums times the scales of their row and column, where `scale(r)` is
  /// row r's. The rows of `from` and `to` lie `stride` apart.
  template <class Scale>
  HWY_INLINE void add_scaled(Index b_at, const Scale& scale, const float* from, float* to,
                             Index stride) const {
    const Tag<float> d;
    Vecs<float, Vectors> of_b;
    auto largest = splat<std::int32_t>(0);
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      largest = hn::Max(largest, from_b(v, b_at));
      of_b[v] = cast_to<float>(from_b(v, b_at));
    }
    const auto add = [&](int r, int v, Vec<float> first, Vec<float> second) KDISPATCH_LAMBDA {
      const Index at = r * stride + v * lanes<float>;
      const Vec<float> sum = hn::Mul(hn::ConvertTo(d, sums_[r][v].total()), first);
      hn::StoreU(hn::MulAdd(sum, second, hn::LoadU(d, from + at)), d, to + at);
    };
    // The scales are applied one at a time, since their product may underflow. Only a scale above
    // 2^96 can overflow a sum by itself, and then the smaller one goes first.
    const auto limit = splat(std::bit_cast<std::int32_t>(0x1p96F));
    if (hn::AllFalse(Tag<std::int32_t>(), hn::Gt(largest, limit))) [[likely]] {
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { add(r, v, of_b[v], splat(scale(r))); });
      return;
    }
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      const Vec<float> of_a = splat(scale(r));
      const auto swaps = hn::Gt(cast_to<std::int32_t>(of_b[v]), limit);
      add(r, v, hn::IfThenElse(hn::RebindMask(d, swaps), of_a, of_b[v]),
          hn::IfThenElse(hn::RebindMask(d, swaps), of_b[v], of_a));
    });
  }

 private:
  using Words = Vec<std::int32_t>;

  /// With VNNI a plain row needs no adder, so alternating the two kinds keeps all of a Zen 5's four
  /// vector units busy.
  static constexpr bool uses_fip(int r) {
    return Method.fip && (!Method.dot || registers < 32 || r % 2 == 0);
  }

  template <class Function>
  static HWY_INLINE void for_each_sum(const Function& function) {
    KDISPATCH_FOR_ROWS {
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) function(r, v);
    }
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
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        first[v] = in_register(from_b(v, b_at));
        second[v] = in_register(from_b(v, b_at + group_bytes));
      }
      KDISPATCH_FOR_ROWS {
        const Words a0 = from_a(r, a_at);
        const Words a1 = from_a(r, a_at + a_word);
        KDISPATCH_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          if (uses_fip(r)) {
            sums_[r][v].add(add_shorts(a0, second[v]), add_shorts(a1, first[v]));
          } else {
            sums_[r][v].add(a0, first[v]);
          }
        }
        KDISPATCH_UNROLL
        for (int v = 0; v < Vectors; ++v) {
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
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) held[v] = in_register(from_b(v, b_at));
    KDISPATCH_FOR_ROWS {
      limit_hoisting();
      const Words word = from_a(r, a_at);
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) sums_[r][v].add(word, held[v]);
    }
  }

  ShortPairSums<Method.dot> sums_[Rows][Vectors];
  std::array<const std::byte*, Rows> a_;
  std::array<const std::byte*, panels> b_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
