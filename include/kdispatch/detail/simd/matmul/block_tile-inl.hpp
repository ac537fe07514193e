// The block-scaled integer tile: totals += A * B, for quantized weights and an A rounded to 8 bits.
//
// A has a scale for each sub-block of 32 codes along k. The tile sums a sub-block in integers, and
// only then converts and scales the sums. B has a scale for each block. GGUF's blocks of 256 also
// give each run of 16 or 32 weights a small factor, which is applied in integers, and may give it a
// minimum, which takes one product with the sum of A's run. Integer sums are exact, and floats are
// added in one order, so tiles of any shape give the same bits.
//
// GGUF's formats have fixed blocks, so their loops are unrolled whole. `QuantizedWeights` have
// chosen blocks, whose size is known only at run time, so there the same steps are in a loop.
//
// On AVX2, a tile of 6 rows by 2 vectors fills all 16 registers: 12 sums of a pass, 2 vectors of B,
// and 2 products, one of which replaces a broadcast word of A. A format with factors also needs
// the sums of the whole block, which are kept on the stack.
#ifndef KDISPATCH_BLOCK_TILE_INL
#define KDISPATCH_BLOCK_TILE_INL

#include "kdispatch/detail/simd/matmul/block_columns-inl.hpp"
#include "kdispatch/detail/simd/matmul/scales-inl.hpp"
#include "kdispatch/detail/simd/matmul/squares-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

#define KDISPATCH_FOR_PARTS \
  KDISPATCH_UNROLL          \
  for (int r = 0; r < part_rows; ++r)

/// `S` describes the format and the instruction. `Columns` reads one vector of B's columns, packed
/// or unpacked. Both are defined in block_columns-inl.hpp. A `slot` indexes the `sums` and `scales`
/// of a `RoundedSuperBlock`, which have an element for every `shortest_run` (16) codes.
template <Scheme S, int Rows, int Vectors, class Columns>
class BlockTile {
 public:
  /// `a` has a super-block for each digit of each row, and `b` has a reader for each vector of
  /// columns. The totals of successive panels lie `panel_stride` floats apart.
  HWY_INLINE BlockTile(const RoundedSuperBlock* a, const Columns* b, Matrix<float> totals,
                       Index panel_stride)
      : a_(a), b_(b), totals_(totals), panel_stride_(panel_stride) {}

  /// Adds the first `depth` terms along k of one super-block. `prefetch()` is called once for each
  /// sub-block.
  template <class Prefetch>
  HWY_INLINE void add_fixed_blocks(Index depth, const Prefetch& prefetch) {
    constexpr Index sub_blocks = S.block / S.sub_block();
    for (Index first = 0; first * S.sub_block() < depth; first += sub_blocks) {
      KDISPATCH_FOR_ROWS KDISPATCH_FOR_VECTORS values_[r][v] = splat(0.0F);
      _Pragma("GCC unroll 1") for (Index sub_block = first; sub_block < first + sub_blocks;
                                   ++sub_block) {
        prefetch();
        add_passes<0>(sub_block);
      }
      scale_fixed_block(first);
      if (S.has_factors()) break;
    }
  }

  /// Adds the range of k that `walk` covers, one run at a time, for `QuantizedWeights`. A's
  /// super-blocks lie `a_step` apart.
  template <class Prefetch>
  HWY_INLINE void add_chosen_blocks(const BlockWalk& walk, Index a_step, const Prefetch& prefetch) {
    const Index sub_blocks = walk.run_groups * group_bytes / Columns::sub_block_bytes;
    Index sub_block = 0;
    Index b_at = walk.first_group;
    for_each_run(walk, b_at, [&](Index /*run*/, Index header) KDISPATCH_LAMBDA {
      if (sub_block + sub_blocks > super_block / shortest_run) {
        sub_block = 0;
        a_ += a_step;
      }
      const Index first = sub_block;
      Parts parts = initial_parts(first * shortest_run / shortest_pass);
      do {
        prefetch();
        add_steps<0, sub_block_steps, false>(parts, sub_block, opaque(b_at));
        b_at += Columns::sub_block_bytes;
      } while (++sub_block < first + sub_blocks);
      // Without `in_register`, GCC keeps a second copy of each sum through the loop above, for the
      // code that follows it.
      KDISPATCH_FOR_PARTS KDISPATCH_FOR_VECTORS parts[r][v] = in_register(parts[r][v]);
      add_parts<true, true>(parts, 0, 0);
      scale_chosen_run(walk, header, first);
    });
  }

 private:
  using V = Vec<std::int32_t>;
  using Values = Registers<Vecs<float, Vectors>, Rows>;
  static constexpr int digits = digits_of(S.lhs);
  static constexpr bool uses_i8mm = S.instruction == Instruction::ByteMatrix;
  /// `Parts` holds the partial sums of one pass, for each digit of each row. A pass is the steps
  /// that are summed before `add_parts` takes the result. With i8mm, an odd last row is repeated.
  static constexpr int part_rows = uses_i8mm ? round_up(Rows, 2) : Rows * digits;
  using Parts = IntegerSums<Vectors, part_rows>;
  static constexpr int sub_block_steps = S.sub_block() / 4;
  static constexpr int vectors_per_panel = lowp_width / lanes<float>;

  HWY_INLINE const RoundedSuperBlock& row_of_a(int r) const {
    return a_[std::min(r, Rows * digits - 1)];
  }

  /// Adds the passes of a sub-block, from step `First` on.
  template <int First>
  HWY_INLINE void add_passes(Index sub_block) {
    constexpr int end = First + S.pass / 4;
    const Index run = sub_block * (S.sub_block() / S.run) + First * 4 / S.run;
    Parts parts =
        initial_parts(sub_block * (S.sub_block() / shortest_pass) + First * 4 / shortest_pass);
    const bool unpacked = std::same_as<Columns, UnpackedColumns>;
    add_steps<First, end, !S.biased>(parts, sub_block,
                                     unpacked ? sub_block * sub_block_steps : sub_block);
    add_parts<First == 0, end == sub_block_steps>(parts, run,
                                                  sub_block * (longest_run / shortest_run));
    if constexpr (end < sub_block_steps) add_passes<end>(sub_block);
  }

  /// Returns the values from which a pass starts. If B's codes are biased to be unsigned, these
  /// cancel the bias. Otherwise they are 0.
  HWY_INLINE Parts initial_parts(Index place) const {
    Parts parts;
    KDISPATCH_FOR_PARTS {
      const V start = splat(S.biased ? row_of_a(r).initial_sums[place] : 0);
      KDISPATCH_FOR_VECTORS parts[r][v] = start;
    }
    if constexpr (uses_i8mm) exchange_halves(parts);
    return parts;
  }

  /// Widens the sums of a pass, applies the run's factor, and adds them to those of the sub-block.
  /// After its `Last` pass, those become floats. If a block has several, A's scale is applied here.
  template <bool First, bool Last>
  HWY_INLINE void add_parts(Parts& parts, [[maybe_unused]] Index run, [[maybe_unused]] Index slot) {
    if constexpr (uses_i8mm) exchange_halves(parts);
    KDISPATCH_FOR_VECTORS {
      // With `sums_in_16_bits`, a lane holds two 16-bit sums, so each half has a copy of the
      // factor.
      V factor = splat(S.sums_in_16_bits() ? 0x00010001 : 1);
      if constexpr (S.has_factors()) factor = b_[v].factor(run);
      // A's high digit counts 16 times. The mask clears the bits that shift into the upper half.
      const V high_digit_factor = hn::And(hn::ShiftLeft<4>(factor), splat(~0x000F0000));
      KDISPATCH_FOR_ROWS {
        V sum = parts[r * digits][v];
        if constexpr (S.sums_in_16_bits()) {
          sum = multiply_pairs<32>(sum, factor);
        } else if constexpr (S.has_factors()) {
          sum = hn::Mul(sum, factor);
        }
        if constexpr (digits == 2)
          sum = hn::Add(sum, multiply_pairs<32>(parts[2 * r + 1][v], high_digit_factor));
        if constexpr (!First) sum = hn::Add(sum, sums_[r][v]);
        if constexpr (!Last) {
          sums_[r][v] = sum;
        } else if constexpr (S.has_factors()) {
          values_[r][v] = hn::MulAdd(hn::ConvertTo(Tag<float>(), sum),
                                     splat(a_[r * digits].scales[slot]), values_[r][v]);
        } else {
          values_[r][v] = hn::ConvertTo(Tag<float>(), sum);
        }
      }
    }
  }

  /// Adds steps `Step` to `End` of a sub-block, each of which takes four weights of each column.
  /// `place` locates the sub-block in B, in the unit that `Columns::codes` takes.
  template <int Step, int End, bool FromZero>
  HWY_INLINE void add_steps(Parts& parts, Index sub_block, Index place) const {
    const auto a_at = [&](int r) KDISPATCH_LAMBDA {
      return &row_of_a(r).words[sub_block * sub_block_steps + Step];
    };
    const auto from_b = [&](int v) KDISPATCH_LAMBDA {
      return in_register(b_[v].template codes<Step>(place));
    };
    limit_hoisting();
    if constexpr (uses_i8mm) {
      add_squares(parts, a_at,
                  [&](int v) KDISPATCH_LAMBDA { return b_[v].template squares<Step>(place); });
    } else if constexpr (Vectors <= part_rows) {
      // B has no more vectors than A has rows, so B's vectors stay in registers while A's words are
      // broadcast one at a time. The other branch holds A's words instead.
      Vecs<std::int32_t, Vectors> b;
      KDISPATCH_FOR_VECTORS b[v] = from_b(v);
      KDISPATCH_FOR_PARTS {
        if (part_rows > 4) limit_hoisting();
        add_step<FromZero, Vectors>(&parts[r][0], splat(*a_at(r)), &b[0]);
      }
    } else {
      Vecs<std::int32_t, part_rows> a;
      KDISPATCH_FOR_PARTS a[r] = splat(*a_at(r));
      KDISPATCH_FOR_VECTORS {
        const V b = from_b(v);
        KDISPATCH_FOR_PARTS add_step<FromZero, 1>(&parts[r][v], a[r], &b);
      }
    }
    constexpr int next = Step + (uses_i8mm ? 2 : 1);
    if constexpr (next < End) add_steps<next, End, false>(parts, sub_block, place);
  }

  /// Adds a word of A times each of `Count` vectors of B to as many `parts`.
  template <bool FromZero, int Count>
  static HWY_INLINE void add_step(V* parts, V a, const V* b) {
    Vecs<std::int32_t, Count> products;
    // All products come before any addition, so that they run side by side.
    if constexpr (S.instruction == Instruction::BytePairs) {
      KDISPATCH_UNROLL
      for (int v = 0; v < Count; ++v) products[v] = multiply_pairs<16>(a, b[v]);
    }
    KDISPATCH_UNROLL
    for (int v = 0; v < Count; ++v) {
      if constexpr (S.sums_in_16_bits()) {
        parts[v] = FromZero ? products[v] : add_lanes<16>(parts[v], products[v]);
      } else if constexpr (S.instruction == Instruction::BytePairs) {
        parts[v] = add_lanes<32>(parts[v], add_halves(products[v]));
      } else {
        parts[v] = add_byte_quads<S.instruction == Instruction::ByteDot>(parts[v], a, b[v]);
      }
    }
  }

  /// Scales the sums of the block that starts at `sub_block`, applies its minimums, and
  /// adds the result to the totals.
  HWY_INLINE void scale_fixed_block(Index sub_block) const {
    const Index slot = sub_block * (S.sub_block() / shortest_run);
    Values values;
    KDISPATCH_FOR_VECTORS {
      const Vec<float> scale = b_[v].scale(sub_block);
      KDISPATCH_FOR_ROWS values[r][v] = in_register(hn::Mul(values_[r][v], scale));
    }
    constexpr int runs = S.has_minimums ? S.block / S.run : 0;
    _Pragma("GCC unroll 1") for (int run = 0; run < runs; ++run) {
      if constexpr (runs > 0) {
        add_offsets(values, slot + run * (S.run / shortest_run),
                    [&](int v) KDISPATCH_LAMBDA { return b_[v].offset(sub_block + run); });
      }
    }
    KDISPATCH_FOR_ROWS {
      const Vec<float> a_scale =
          splat(S.has_factors() ? a_[r * digits].common_scale : a_[r * digits].scales[slot]);
      KDISPATCH_FOR_VECTORS add_to_total(r * totals_.row, v, values[r][v], a_scale);
    }
  }

  /// Scales the sums of a run and adds them to the totals. `header` is the byte offset of
  /// the block's scales and zero points in the panel. The zero points are applied before any scale,
  /// so they add no rounding error. B's scale may be as large as any float, so it is applied last,
  /// where it cannot make an intermediate product overflow.
  HWY_INLINE void scale_chosen_run(const BlockWalk& walk, Index header, Index slot) const {
    Values values = values_;
    if (walk.zero_points_at != 0) {
      add_offsets(values, slot, [&](int v) KDISPATCH_LAMBDA {
        const V zero_points = load_zero_points(walk, b_[v].data + header, b_[v].col);
        return hn::ConvertTo(Tag<float>(), hn::Sub(splat(walk.zero_code), zero_points));
      });
    }
    Vecs<float, Vectors> scales;
    with_scales(walk, [&](const auto& load) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_VECTORS scales[v] = load(b_[v].data + header, b_[v].col);
    });
    Index row_at = 0;
    KDISPATCH_FOR_ROWS {
      const Vec<float> a_scale = splat(a_[r * digits].scales[slot]);
      const Index offset = opaque(row_at);
      KDISPATCH_FOR_VECTORS add_to_total(offset, v, hn::Mul(values[r][v], a_scale), scales[v]);
      row_at += totals_.row;
    }
  }

  /// Applies a minimum or a zero point. Either adds the same `offset_of(v)` to all of a column's
  /// weights in a run, so the dot product grows by that offset times the sum of A's run.
  template <class Offset>
  HWY_INLINE void add_offsets(Values& values, Index slot, const Offset& offset_of) const {
    Vecs<float, Vectors> offsets;
    KDISPATCH_FOR_VECTORS offsets[v] = offset_of(v);
    KDISPATCH_FOR_ROWS {
      float sum = a_[r * digits].sums[slot];
      if constexpr (digits == 2) sum += 16 * a_[r * digits + 1].sums[slot];
      KDISPATCH_FOR_VECTORS values[r][v] = add_product(values[r][v], offsets[v], splat(sum));
    }
  }

  HWY_INLINE void add_to_total(Index row_at, int v, Vec<float> value, Vec<float> scale) const {
    float* const to = totals_.data + row_at + v / vectors_per_panel * panel_stride_ +
                      v % vectors_per_panel * lanes<float>;
    hn::StoreU(hn::MulAdd(value, scale, hn::LoadU(Tag<float>(), to)), Tag<float>(), to);
  }

  const RoundedSuperBlock* a_;
  const Columns* b_;
  Matrix<float> totals_;
  Index panel_stride_;
  IntegerSums<Vectors, Rows> sums_;  ///< of a sub-block
  Values values_;                    ///< of a block
};

#undef KDISPATCH_FOR_PARTS

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
