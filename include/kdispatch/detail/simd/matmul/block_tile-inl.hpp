// The block-scaled integer tile: totals += A * B, for quantized weights and an A rounded to 8 bits.
//
// Both sides have a scale for each block along k. The tile sums a block in integers, and only then
// converts and scales the sums, so floats are touched once a block. GGUF's K-quants also give each
// run of 16 or 32 weights a small factor, which is applied in integers, and a minimum, which takes
// one product with the sum of A's run. Integer sums are exact, so tiles of any shape give the same
// bits.
//
// GGUF's formats fix their blocks, so their loops are unrolled whole. `QuantizedWeights` choose
// theirs when running, so there the same steps are in a loop.
//
// On AVX2, 4 x 2 sums of a run, 2 vectors of B, a word of A and 2 products fill 13 of 16 registers.
// With factors, the sums of the whole block wait on the stack.
#ifndef KDISPATCH_BLOCK_TILE_INL
#define KDISPATCH_BLOCK_TILE_INL

#include "kdispatch/detail/simd/matmul/block_columns-inl.hpp"
#include "kdispatch/detail/simd/matmul/scales-inl.hpp"
#include "kdispatch/detail/simd/matmul/squares-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

#define KDISPATCH_FOR_VECTORS \
  KDISPATCH_UNROLL            \
  for (int v = 0; v < Vectors; ++v)

#define KDISPATCH_FOR_PARTS \
  KDISPATCH_UNROLL          \
  for (int r = 0; r < part_rows; ++r)

template <Scheme S, int Rows, int Vectors, class Columns>
class BlockTile {
 public:
  /// `a` has a super-block for each digit of each row, and `b` a source for each vector. The totals
  /// of each panel lie `apart` from those of the one before.
  HWY_INLINE BlockTile(const RoundedSuperBlock* a, const Columns* b, Matrix<float> totals,
                       Index apart)
      : a_(a), b_(b), totals_(totals), apart_(apart) {}

  /// Adds `depth` rows of one super-block. `prefetch()` is called once for each sub-block.
  template <class Prefetch>
  HWY_INLINE void add_fixed_blocks(Index depth, const Prefetch& prefetch) {
    constexpr Index sub_blocks = S.block / S.sub_block();
    for (Index first = 0; first * S.sub_block() < depth; first += sub_blocks) {
      KDISPATCH_FOR_ROWS KDISPATCH_FOR_VECTORS sums_[r][v] = splat(0);
      _Pragma("GCC unroll 1") for (Index sub_block = first; sub_block < first + sub_blocks;
                                   ++sub_block) {
        prefetch();
        add_passes<0>(sub_block);
      }
      scale_fixed_block(first);
      if (S.has_factors()) break;
    }
  }

  /// Adds all the runs of `walk`. A's super-blocks lie `a_step` apart.
  template <class Prefetch>
  HWY_INLINE void add_chosen_blocks(const BlockWalk& walk, Index a_step, const Prefetch& prefetch) {
    const Index sub_blocks = walk.run_groups * group_bytes / Columns::sub_block_bytes;
    Index sub_block = 0;
    Index b_at = walk.first_group;
    for_each_run(walk, b_at, [&](Index /*run*/, Index header) KDISPATCH_LAMBDA {
      if (sub_block + sub_blocks > super_block / short_run) {
        sub_block = 0;
        a_ += a_step;
      }
      const Index first = sub_block;
      Parts parts = started(first);
      do {
        prefetch();
        add_steps<0, sub_block_steps, false>(parts, sub_block, opaque(b_at));
        b_at += Columns::sub_block_bytes;
      } while (++sub_block < first + sub_blocks);
      // Or else GCC keeps a second copy of each sum through the loop, for the code after it.
      KDISPATCH_FOR_PARTS KDISPATCH_FOR_VECTORS parts[r][v] = in_register(parts[r][v]);
      KDISPATCH_FOR_ROWS KDISPATCH_FOR_VECTORS sums_[r][v] = splat(0);
      add_parts(parts, 0);
      scale_chosen_run(walk, header, first);
    });
  }

 private:
  using V = Vec<std::int32_t>;
  using Values = Registers<Vecs<float, Vectors>, Rows>;
  static constexpr int digits = digits_of(S.lhs);
  static constexpr bool by_squares = S.instruction == Instruction::ByteMatrix;
  /// The sums of one pass, for each digit of each row. With i8mm, an odd last row is repeated.
  static constexpr int part_rows = by_squares ? round_up(Rows, 2) : Rows * digits;
  using Parts = IntegerSums<Vectors, part_rows>;
  static constexpr int sub_block_steps = S.sub_block() / 4;
  static constexpr int panel_vectors = lowp_width / lanes<float>;

  HWY_INLINE const RoundedSuperBlock& row_of_a(int r) const {
    return a_[std::min(r, Rows * digits - 1)];
  }

  /// The passes over a sub-block, from step `First` on: one for each run, or for each half of one.
  template <int First>
  HWY_INLINE void add_passes(Index sub_block) {
    constexpr int end = First + S.run / (S.two_passes ? 8 : 4);
    const Index run = sub_block * (S.sub_block() / S.run) + First * 4 / S.run;
    Parts parts = started(run * (S.run / short_run));
    const bool unpacked = std::same_as<Columns, UnpackedColumns>;
    add_steps<First, end, !S.biased>(parts, sub_block,
                                     unpacked ? sub_block * sub_block_steps : sub_block);
    add_parts(parts, run);
    if constexpr (end < sub_block_steps) add_passes<end>(sub_block);
  }

  HWY_INLINE Parts started(Index at) const {
    Parts parts;
    KDISPATCH_FOR_PARTS {
      const V start = splat(S.biased ? row_of_a(r).starts[at] : 0);
      KDISPATCH_FOR_VECTORS parts[r][v] = start;
    }
    if constexpr (by_squares) exchange_halves(parts);
    return parts;
  }

  /// Widens the sums of a pass, applies the run's factor, and adds them to those of the block.
  HWY_INLINE void add_parts(Parts& parts, [[maybe_unused]] Index run) {
    if constexpr (by_squares) exchange_halves(parts);
    constexpr int rows = Rows * digits;
    KDISPATCH_FOR_VECTORS {
      V factor = splat(S.sums_halves() ? 0x00010001 : 1);
      if constexpr (S.has_factors()) factor = b_[v].factor(run);
      const V high_factor = hn::And(hn::ShiftLeft<4>(factor), splat(~0x000F0000));
      KDISPATCH_UNROLL
      for (int r = 0; r < rows; ++r) {
        V scaled = parts[r][v];
        if constexpr (S.sums_halves()) {
          scaled = multiply_pairs<32>(scaled, r % digits == 0 ? factor : high_factor);
        } else if constexpr (S.has_factors()) {
          scaled = hn::Mul(scaled, factor);
        }
        sums_[r / digits][v] = hn::Add(sums_[r / digits][v], scaled);
      }
    }
  }

  /// A step takes four weights of each column. `place` is the sub-block's, as `Columns` counts.
  template <int Step, int End, bool FromZero>
  HWY_INLINE void add_steps(Parts& parts, Index sub_block, Index place) const {
    const auto a_at = [&](int r) KDISPATCH_LAMBDA {
      return &row_of_a(r).words[sub_block * sub_block_steps + Step];
    };
    const auto from_b = [&](int v) KDISPATCH_LAMBDA {
      return in_register(b_[v].template codes<Step>(place));
    };
    limit_hoisting();
    if constexpr (by_squares) {
      add_squares(parts, a_at,
                  [&](int v) KDISPATCH_LAMBDA { return b_[v].template squares<Step>(place); });
    } else if constexpr (Vectors <= part_rows) {
      // The shorter side stays in registers while the longer one passes through a single one.
      Vecs<std::int32_t, Vectors> b;
      KDISPATCH_FOR_VECTORS b[v] = from_b(v);
      KDISPATCH_FOR_PARTS {
        if (part_rows > 4) limit_hoisting();
        const V a = splat(*a_at(r));
        KDISPATCH_FOR_VECTORS add_step<FromZero>(parts[r][v], a, b[v]);
      }
    } else {
      Vecs<std::int32_t, part_rows> a;
      KDISPATCH_FOR_PARTS a[r] = splat(*a_at(r));
      KDISPATCH_FOR_VECTORS {
        const V b = from_b(v);
        KDISPATCH_FOR_PARTS add_step<FromZero>(parts[r][v], a[r], b);
      }
    }
    constexpr int next = Step + (by_squares ? 2 : 1);
    if constexpr (next < End) add_steps<next, End, false>(parts, sub_block, place);
  }

  template <bool FromZero>
  static HWY_INLINE void add_step(V& part, V a, V b) {
    if constexpr (S.sums_halves()) {
      const V products = multiply_pairs<16>(a, b);
      part = FromZero ? products : add_lanes<16>(part, products);
    } else if constexpr (S.lhs == LhsForm::Coarse) {
      part = add_lanes<32>(part, add_halves(multiply_pairs<16>(a, b)));
    } else {
      part = add_byte_quads<S.instruction == Instruction::ByteDot>(part, a, b);
    }
  }

  /// For the block that starts at that sub-block.
  HWY_INLINE void scale_fixed_block(Index sub_block) const {
    const Index at = sub_block * (S.sub_block() / short_run);
    Values values;
    KDISPATCH_FOR_VECTORS {
      const Vec<float> scale = b_[v].scale(sub_block);
      KDISPATCH_FOR_ROWS values[r][v] =
          in_register(hn::Mul(hn::ConvertTo(Tag<float>(), sums_[r][v]), scale));
    }
    constexpr int runs = S.has_minimums ? S.block / S.run : 0;
    if constexpr (runs > 0) {
      KDISPATCH_UNROLL
      for (int run = 0; run < runs; ++run) {
        limit_hoisting();
        add_offsets(values, at + run * (S.run / short_run),
                    [&](int v) KDISPATCH_LAMBDA { return b_[v].offset(sub_block + run); });
      }
    }
    KDISPATCH_FOR_ROWS {
      const Vec<float> a_scale = splat(a_[r * digits].scales[at]);
      KDISPATCH_FOR_VECTORS add_to_total(r * totals_.row, v, values[r][v], a_scale);
    }
  }

  /// B's scale may be as large as any float, so it comes last. The zero points are exact.
  HWY_INLINE void scale_chosen_run(const BlockWalk& walk, Index header, Index at) const {
    Values values;
    KDISPATCH_FOR_ROWS KDISPATCH_FOR_VECTORS values[r][v] =
        hn::ConvertTo(Tag<float>(), sums_[r][v]);
    if (walk.zero_points_at != 0) {
      add_offsets(values, at, [&](int v) KDISPATCH_LAMBDA {
        const V zero_points = load_zero_points(walk, b_[v].data + header, b_[v].col);
        return hn::ConvertTo(Tag<float>(), hn::Sub(splat(walk.middle), zero_points));
      });
    }
    Vecs<float, Vectors> scales;
    with_scales(walk, [&](const auto& load) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_VECTORS scales[v] = load(b_[v].data + header, b_[v].col);
    });
    Index row_at = 0;
    KDISPATCH_FOR_ROWS {
      const Vec<float> a_scale = splat(a_[r * digits].scales[at]);
      const Index offset = opaque(row_at);
      KDISPATCH_FOR_VECTORS add_to_total(offset, v, hn::Mul(values[r][v], a_scale), scales[v]);
      row_at += totals_.row;
    }
  }

  /// Adds what each weight of a run is offset by, `offset_of(v)`, times the sum of A's run.
  template <class Offset>
  HWY_INLINE void add_offsets(Values& values, Index at, const Offset& offset_of) const {
    Vecs<float, Vectors> offsets;
    KDISPATCH_FOR_VECTORS offsets[v] = offset_of(v);
    KDISPATCH_FOR_ROWS {
      float sum = a_[r * digits].sums[at];
      if constexpr (digits == 2) sum += 16 * a_[r * digits + 1].sums[at];
      KDISPATCH_FOR_VECTORS values[r][v] = add_product(values[r][v], offsets[v], splat(sum));
    }
  }

  HWY_INLINE void add_to_total(Index row_at, int v, Vec<float> value, Vec<float> scale) const {
    float* const to =
        totals_.data + row_at + v / panel_vectors * apart_ + v % panel_vectors * lanes<float>;
    hn::StoreU(hn::MulAdd(value, scale, hn::LoadU(Tag<float>(), to)), Tag<float>(), to);
  }

  const RoundedSuperBlock* a_;
  const Columns* b_;
  Matrix<float> totals_;
  Index apart_;
  IntegerSums<Vectors, Rows> sums_;
};

#undef KDISPATCH_FOR_PARTS
#undef KDISPATCH_FOR_VECTORS

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
