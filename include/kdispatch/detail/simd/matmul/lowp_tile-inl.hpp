// The register tile for weights of 16 bits or fewer: sums += A * B, over whole panels and runs,
// with no edge and no epilogue. Each sum takes its terms by ascending k. 6 x 2 sums, 2 decoded
// vectors of B and a word of A fill 15 of 16 registers; integer codes take 5 x 2, which leaves
// three for products and constants. 6 x 4 fill 29 of 32.
#ifndef KDISPATCH_LOWP_TILE_INL
#define KDISPATCH_LOWP_TILE_INL

#include "kdispatch/detail/simd/matmul/scales-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Its vectors come in strips, each within one panel. The strips lie far apart, so that each walks
/// a long stream through B.
template <class Codec, int Rows, int Vectors>
class LowpTile {
 public:
  using Sum = typename Codec::Sum;
  static constexpr int strip_vectors = std::min<int>(Vectors, lowp_width / lanes<Sum>);
  static constexpr int strips = Vectors / strip_vectors;
  static constexpr Index strip_cols = strip_vectors * lanes<Sum>;

  /// Strip s starts at column `col + s * apart`. Those past the edge read the last one again.
  HWY_INLINE LowpTile(const LowpBlock& block, Index panel_bytes, Index row, Index col, Index apart)
      : sums_at_(block.sums.from(row, col)), apart_(apart) {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) a_[r] = block.a.data + (row + r) * block.a.row;
    KDISPATCH_UNROLL
    for (int s = 0; s < strips; ++s) {
      const auto first = static_cast<std::size_t>(std::min(col + s * apart, block.cols - 1));
      b_[s] = block.b + static_cast<Index>(first / lowp_width) * panel_bytes;
      within_[s] = round_down(static_cast<Index>(first % lowp_width), strip_cols);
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
      sums_[r][v] =
          block.starts ? splat<Sum>(0) : cast_to<Sum>(hn::LoadU(Tag<float>(), total(r, v)));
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
    if (block.starts) clear_totals();
    Origins origins;
    for_each_vector([&](int v)
                        KDISPATCH_LAMBDA { origins[v] = Codec::origin(splat(walk.middle)); });
    for_each_run(walk, at.b, [&](Index /*run*/, Index header) KDISPATCH_LAMBDA {
      if (walk.zero_points_at != 0) {
        for_each_vector([&](int v) KDISPATCH_LAMBDA {
          origins[v] = Codec::origin(zero_points(walk, header, v));
        });
      }
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = splat<Sum>(0); });
      accumulate(at, walk.run_groups, origins);
      add_scaled(walk, header, nullptr);
    });
  }

  /// The same for a quantized A, whose summaries for this tile's rows start at `row`.
  HWY_INLINE void sum_rounded(const LowpBlock& block, const BlockWalk& walk, Cursor at, Index row) {
    if (block.starts) clear_totals();
    for_each_run(walk, at.b, [&](Index run, Index header) KDISPATCH_LAMBDA {
      const RunSummary* const a = &block.summaries(row, run);
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = splat(a[r].start); });
      accumulate(at, walk.run_groups, {});
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = Codec::total(sums_[r][v]); });
      if (walk.zero_points_at != 0) {
        for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
          const Vec<Sum> excess = hn::Sub(zero_points(walk, header, v), splat(walk.middle));
          sums_[r][v] = hn::Sub(sums_[r][v], hn::Mul(excess, splat(a[r].sum)));
        });
      }
      add_scaled(walk, header, a);
    });
  }

 private:
  using Origins = Registers<typename Codec::Origin, Vectors>;

  template <class Function>
  static HWY_INLINE void for_each_sum(const Function& function) {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) {
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) function(r, v);
    }
  }

  template <class Function>
  static HWY_INLINE void for_each_vector(const Function& function) {
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) function(v);
  }

  HWY_INLINE void clear_totals() const {
    for_each_sum([&](int r, int v)
                     KDISPATCH_LAMBDA { hn::StoreU(splat(0.0F), Tag<float>(), total(r, v)); });
  }

  HWY_INLINE Vec<std::int32_t> zero_points(const BlockWalk& walk, Index header, int v) const {
    return load_zero_points(walk, header_of(v, header), column_in_panel(v));
  }

  HWY_INLINE void add_scaled(const BlockWalk& walk, Index header,
                             [[maybe_unused]] const RunSummary* a) const {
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
      const Vec<float> a_scale = splat(decodes_exactly<Codec> ? 1 : a[r].scale);
      const Index offset = opaque(row_at);
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        Vec<float> sum = cast_to<float>(sums_[r][v]);
        if constexpr (!decodes_exactly<Codec>)
          sum = hn::Mul(hn::ConvertTo(d, sums_[r][v]), a_scale);
        float* const to = total(0, v) + offset;
        hn::StoreU(hn::MulAdd(sum, scales[v], hn::LoadU(d, to)), d, to);
      });
    }
  }

  HWY_INLINE Index column_in_panel(int v) const {
    return (strip_cols < lowp_width ? within_[v / strip_vectors] : 0) +
           v % strip_vectors * lanes<Sum>;
  }

  HWY_INLINE float* total(int r, int v) const {
    return sums_at_.data + r * sums_at_.row + v / strip_vectors * apart_ +
           v % strip_vectors * lanes<Sum>;
  }

  HWY_INLINE const std::byte* header_of(int v, Index at) const {
    return b_[v / strip_vectors] + at;
  }

  HWY_INLINE void prefetch(Index at) const {
    if constexpr (requires { Codec::in_cache; }) return;
    // On Zen 5 that is up to 12% faster for any rows. Other CPUs with AVX-512 were not timed.
    constexpr bool into_l1 = Rows < 3 || target_isa == Isa::Avx512;
    KDISPATCH_UNROLL
    for (int s = 0; s < strips; ++s) __builtin_prefetch(b_[s] + at, 0, into_l1 ? 3 : 2);
  }

  HWY_INLINE void accumulate(Cursor& at, Index groups, const Origins& origins) {
    constexpr int parts = Codec::parts;
    if constexpr (Rows > 1 && requires { Codec::by_squares; }) {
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

  /// Takes two words of A and of B in each step. Returns 1 if a group is left over.
  HWY_INLINE Index accumulate_squares(Cursor& at, Index groups) {
    constexpr int parts = Codec::parts;
    constexpr int together = parts == 1 ? 2 : 1;
    exchange_halves();
    for (; groups >= together; groups -= together) {
      prefetch(at.next);
      at.next += together * at.next_step;
      KDISPATCH_UNROLL
      for (int part = 0; part < parts; part += 2, at.a += 2 * sizeof(Sum)) square_step(at, part);
      at.b += together * group_bytes;
    }
    exchange_halves();
    return groups;
  }

  /// Between two rows of 4 sums, and two squares of 2 x 2.
  HWY_INLINE void exchange_halves() {
    const Tag<std::int64_t> halves;
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      if (r % 2 == 0) return;
      const auto both =
          interleaved(hn::BitCast(halves, sums_[r - 1][v]), hn::BitCast(halves, sums_[r][v]));
      sums_[r - 1][v] = cast_to<Sum>(both[0]);
      sums_[r][v] = cast_to<Sum>(both[1]);
    });
  }

  HWY_INLINE void square_step(const Cursor& at, int part) {
    const auto words = [&]<class Word>(int r, Word word, int index) KDISPATCH_LAMBDA {
      std::memcpy(&word, a_[r] + at.a + index * sizeof(Word), sizeof(Word));
      return splat(word);
    };
    constexpr int pairs = Rows / 2;
    Vecs<Sum, pairs> a;
    KDISPATCH_UNROLL
    for (int i = 0; i < pairs; ++i) {
      a[i] = cast_to<Sum>(
          interleaved(words(2 * i, std::int64_t{}, 0), words(2 * i + 1, std::int64_t{}, 0))[0]);
    }
    for_each_vector([&](int v) KDISPATCH_LAMBDA {
      limit_hoisting();
      const std::byte* const group = b_[v / strip_vectors] + at.b;
      const Vec<Sum> first = Codec::decode(group, column_in_panel(v), part, {});
      const Vec<Sum> second = Codec::decode(group + (part + 1) / Codec::parts * group_bytes,
                                            column_in_panel(v), (part + 1) % Codec::parts, {});
      const auto columns = interleaved(first, second);
      KDISPATCH_UNROLL
      for (int i = 0; i < pairs; ++i) {
        sums_[2 * i][v] = add_byte_squares(sums_[2 * i][v], a[i], columns[0]);
        sums_[2 * i + 1][v] = add_byte_squares(sums_[2 * i + 1][v], a[i], columns[1]);
      }
      if constexpr (Rows % 2 == 1) {
        Vec<Sum>& sum = sums_[Rows - 1][v];
        sum = Codec::mul_add(sum, words(Rows - 1, Sum{}, 0), first);
        sum = Codec::mul_add(sum, words(Rows - 1, Sum{}, 1), second);
      }
    });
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
      return Codec::decode(b_[v / strip_vectors] + at.b, column_in_panel(v), part, origins[v]);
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

  Registers<Vecs<Sum, Vectors>, Rows> sums_;
  std::array<const std::byte*, Rows> a_;
  std::array<const std::byte*, strips> b_;
  std::array<Index, strips> within_;
  Matrix<float> sums_at_;
  Index apart_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
