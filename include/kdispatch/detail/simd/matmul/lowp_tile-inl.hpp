// The register tile for weights of 16 bits or fewer, unless both sides are block-scaled.
//
// In each step it broadcasts a 32-bit word from each row of A, and multiplies it with what a codec
// decodes from a word of each column of B. It computes sums += A * B over whole panels, by
// ascending k, with no edge and no epilogue. Convolution and attention use it for their integer
// products too.
//
// On 16 registers, 6 x 2 sums, 2 decoded vectors of B and a word of A fill 15. Integer codes take
// 5 x 2, which leaves three for products and constants. On 32 registers, 6 x 4 sums fill 29.
#ifndef KDISPATCH_LOWP_TILE_INL
#define KDISPATCH_LOWP_TILE_INL

#include "kdispatch/detail/simd/matmul/scales-inl.hpp"
#include "kdispatch/detail/simd/matmul/squares-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// With AVX-512, prefetching into L1 is up to 12% faster on Zen 5 for any rows, not only for few.
template <int Rows>
HWY_INLINE void prefetch_weights(const std::byte* line) {
  __builtin_prefetch(line, 0, Rows < 3 || target_isa == Isa::Avx512 ? 3 : 2);
}

/// The vectors of a tile that lie in one panel form a stream. The streams lie far apart, so that
/// each reads a long stretch of B in order.
template <class Codec, int Rows, int Vectors>
class LowpTile {
 public:
  using Sum = typename Codec::Sum;
  static constexpr int stream_vectors = std::min<int>(Vectors, lowp_width / lanes<Sum>);
  static constexpr int streams = Vectors / stream_vectors;
  static constexpr Index stream_cols = stream_vectors * lanes<Sum>;

  /// Stream s starts at column `col + s * apart`. Those past the edge read the last one again.
  HWY_INLINE LowpTile(const LowpBlock& block, Index panel_bytes, Index row, Index col, Index apart)
      : sums_at_(block.sums.from(row, col)), apart_(apart) {
    KDISPATCH_FOR_ROWS a_[r] = block.a.data + (row + r) * block.a.row;
    KDISPATCH_UNROLL
    for (int s = 0; s < streams; ++s) {
      const auto first = static_cast<std::size_t>(std::min(col + s * apart, block.cols - 1));
      b_[s] = block.b + static_cast<Index>(first / lowp_width) * panel_bytes;
      within_[s] = round_down(static_cast<Index>(first % lowp_width), stream_cols);
    }
  }

  /// For rows of A that lie anywhere.
  HWY_INLINE void gather_rows(const std::array<const std::byte*, Rows>& rows) { a_ = rows; }

  /// Where the tile reads A and B, and what it prefetches.
  struct Cursor {
    Index a = 0;
    Index b = 0;
    Index next = 0;
    Index next_step = 0;
    Index a_step = Codec::parts * sizeof(Sum);
  };

  HWY_INLINE void sum_plain(const LowpBlock& block, Cursor at, Index groups) {
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      sums_[r][v] = block.starts_from_zero ? splat<Sum>(0)
                                           : cast_to<Sum>(hn::LoadU(Tag<float>(), total(r, v)));
    });
    accumulate(at, groups, {});
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      hn::StoreU(cast_to<float>(sums_[r][v]), Tag<float>(), total(r, v));
    });
  }

  /// In place of the block's sums, each starts from `start(r, v)` and goes to `finish(r, v, sum)`.
  template <class Start, class Finish>
  HWY_INLINE void sum_between(const Start& start, Cursor at, Index groups, const Finish& finish) {
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = start(r, v); });
    accumulate(at, groups, {});
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { finish(r, v, sums_[r][v]); });
  }

  /// The registers hold the sums of one run. Their scaled totals stay in L1.
  HWY_INLINE void sum_exact(const LowpBlock& block, const BlockWalk& walk, Cursor at) {
    if (block.starts_from_zero) clear_totals();
    Origins origins;
    for_each_vector([&](int v)
                        KDISPATCH_LAMBDA { origins[v] = Codec::origin(splat(walk.zero_code)); });
    for_each_run(walk, at.b, [&](Index /*run*/, Index header) KDISPATCH_LAMBDA {
      if (walk.zero_points_at != 0) {
        for_each_vector([&](int v) KDISPATCH_LAMBDA {
          origins[v] =
              Codec::origin(load_zero_points(walk, header_of(v, header), column_in_panel(v)));
        });
      }
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = splat<Sum>(0); });
      accumulate(at, walk.run_groups, origins);
      add_scaled(walk, header);
    });
  }

 private:
  /// With i8mm, an odd last row is paired with itself.
  static constexpr bool by_squares = Rows > 1 && requires { requires Codec::by_squares; };
  static constexpr int sum_rows = by_squares ? round_up(Rows, 2) : Rows;
  using Origins = Registers<typename Codec::Origin, Vectors>;

  template <class Function>
  static HWY_INLINE void for_each_sum(const Function& function) {
    KDISPATCH_FOR_ROWS { KDISPATCH_FOR_VECTORS function(r, v); }
  }

  template <class Function>
  static HWY_INLINE void for_each_vector(const Function& function) {
    KDISPATCH_FOR_VECTORS function(v);
  }

  HWY_INLINE void clear_totals() const {
    for_each_sum([&](int r, int v)
                     KDISPATCH_LAMBDA { hn::StoreU(splat(0.0F), Tag<float>(), total(r, v)); });
  }

  HWY_INLINE void add_scaled(const BlockWalk& walk, Index header) const {
    const Tag<float> d;
    Vecs<float, Vectors> scales;
    with_scales(walk, [&](const auto& load) KDISPATCH_LAMBDA {
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        scales[v] = load(header_of(v, header), column_in_panel(v));
      });
    });
    Index row_at = 0;
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r, row_at += sums_at_.row) {
      const Index offset = opaque(row_at);
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        float* const to = total(0, v) + offset;
        hn::StoreU(hn::MulAdd(sums_[r][v], scales[v], hn::LoadU(d, to)), d, to);
      });
    }
  }

  HWY_INLINE Index column_in_panel(int v) const {
    return (stream_cols < lowp_width ? within_[v / stream_vectors] : 0) +
           v % stream_vectors * lanes<Sum>;
  }

  HWY_INLINE float* total(int r, int v) const {
    return sums_at_.data + r * sums_at_.row + v / stream_vectors * apart_ +
           v % stream_vectors * lanes<Sum>;
  }

  HWY_INLINE const std::byte* header_of(int v, Index at) const {
    return b_[v / stream_vectors] + at;
  }

  /// Attention's codecs declare `in_cache`, since their B is already cached and needs no prefetch.
  HWY_INLINE void prefetch(Index at) const {
    if constexpr (requires { Codec::in_cache; }) return;
    KDISPATCH_UNROLL
    for (int s = 0; s < streams; ++s) prefetch_weights<Rows>(b_[s] + at);
  }

  HWY_INLINE void accumulate(Cursor& at, Index groups, const Origins& origins) {
    constexpr int parts = Codec::parts;
    if constexpr (by_squares) {
      groups = accumulate_squares(at, groups);
      if (groups == 0) return;
    }
    do {
      prefetch(at.next);
      at.next += at.next_step;
      KDISPATCH_UNROLL
      for (int part = 0; part < parts; ++part) step(at, part, origins);
      at.a += at.a_step;
      at.b += group_bytes;
    } while (--groups > 0);
    // Or else GCC keeps a second copy of each sum through the loop, for the code after it.
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = in_register(sums_[r][v]); });
  }

  /// Takes two groups in each step. Returns 1 if a group is left over.
  HWY_INLINE Index accumulate_squares(Cursor& at, Index groups) {
    for_each_vector([&](int v) KDISPATCH_LAMBDA { sums_[sum_rows - 1][v] = sums_[Rows - 1][v]; });
    exchange_halves(sums_);
    for (; groups >= 2; groups -= 2, at.a += 2 * sizeof(Sum), at.b += 2 * group_bytes) {
      prefetch(std::exchange(at.next, at.next + 2 * at.next_step));
      const auto a_at = [&](int r) KDISPATCH_LAMBDA { return a_[std::min(r, Rows - 1)] + at.a; };
      add_squares(sums_, a_at, [&](int v) KDISPATCH_LAMBDA {
        const std::byte* const group = b_[v / stream_vectors] + at.b;
        return interleaved(Codec::decode(group, column_in_panel(v), 0, {}),
                           Codec::decode(group + group_bytes, column_in_panel(v), 0, {}));
      });
    }
    exchange_halves(sums_);
    return groups;
  }

  /// The shorter side stays in registers while the longer one passes through a single one.
  HWY_INLINE void step(Cursor& at, int part, const Origins& origins) {
    // A large tile has no registers to keep the words of B in from one part to the next.
    if (part == 0 || (Rows + 2) * Vectors + 2 >= registers) opaque(at.b);
    if (part == 0) opaque(at.a);
    limit_hoisting();
    const auto from_a = [&](int r) KDISPATCH_LAMBDA {
      Sum word;
      std::memcpy(&word, a_[r] + at.a + part * sizeof(Sum), sizeof(Sum));
      return splat(word);
    };
    const auto from_b = [&](int v) KDISPATCH_LAMBDA {
      return Codec::decode(b_[v / stream_vectors] + at.b, column_in_panel(v), part, origins[v]);
    };
    constexpr bool holds_b = Vectors <= Rows;
    constexpr int held_count = std::min(Rows, Vectors);
    constexpr int passing_count = std::max(Rows, Vectors);
    Vecs<Sum, held_count> held;
    KDISPATCH_UNROLL
    for (int i = 0; i < held_count; ++i) held[i] = in_register(holds_b ? from_b(i) : from_a(i));
    KDISPATCH_UNROLL
    for (int j = 0; j < passing_count; ++j) {
      limit_hoisting();
      const Vec<Sum> passing = holds_b ? from_a(j) : from_b(j);
      // All the products before any addition: that spreads better over the vector units.
      Vecs<Sum, held_count> products;
      KDISPATCH_UNROLL
      for (int i = 0; i < held_count; ++i) {
        Vec<Sum>& sum = holds_b ? sums_[j][i] : sums_[i][j];
        const Vec<Sum> a = holds_b ? passing : held[i];
        const Vec<Sum> b = holds_b ? held[i] : passing;
        if constexpr (Codec::by_pairs) {
          products[i] = Codec::multiply(a, b);
        } else {
          sum = Codec::mul_add(sum, a, b);
        }
      }
      if constexpr (Codec::by_pairs) {
        KDISPATCH_UNROLL
        for (int i = 0; i < held_count; ++i) {
          Vec<Sum>& sum = holds_b ? sums_[j][i] : sums_[i][j];
          sum = Codec::add(sum, products[i]);
        }
      }
    }
  }

  Registers<Vecs<Sum, Vectors>, sum_rows> sums_;
  std::array<const std::byte*, Rows> a_;
  std::array<const std::byte*, streams> b_;
  std::array<Index, streams> within_;
  Matrix<float> sums_at_;
  Index apart_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
