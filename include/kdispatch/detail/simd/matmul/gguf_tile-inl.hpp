// The register tile for GGUF's formats against a rounded A: totals += A * B over one chunk. Runs
// are summed and take their factors in integers, so floats are touched once a block. The sources
// give the same bits, and so do tiles of any shape.
//
// On AVX2, 4 x 2 sums of a run, 2 vectors of B, a word of A and 2 products fill 13 of 16 registers.
// The sums of the block wait on the stack.
#ifndef KDISPATCH_GGUF_TILE_INL
#define KDISPATCH_GGUF_TILE_INL

#include "kdispatch/detail/simd/epilogue-inl.hpp"
#include "kdispatch/detail/simd/matmul/gguf_columns-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

#define KDISPATCH_FOR_VECTORS \
  KDISPATCH_UNROLL            \
  for (int v = 0; v < Vectors; ++v)

template <Scheme S, int Rows, int Vectors, class Columns>
class GgufTile {
 public:
  /// `a` has a chunk for each row, and `b` a source for each vector.
  HWY_INLINE GgufTile(const RoundedChunk* a, const Columns* b) : a_(a), b_(b) {}

  /// The totals of each panel lie `apart` from those of the one before. `prefetch()` is
  /// called once for each unit.
  template <class Prefetch>
  HWY_INLINE void add_to(Matrix<float> totals, Index apart, Index units, const Prefetch& prefetch) {
    constexpr Index block_units = S.block / longest_run;
    for (Index first = 0; first < units; first += block_units) {
      KDISPATCH_FOR_ROWS KDISPATCH_FOR_VECTORS sums_[r][v] = splat(0);
      _Pragma("GCC unroll 1") for (Index unit = first; unit < first + block_units; ++unit) {
        prefetch();
        add_run<0>(unit);
        if constexpr (S.run < longest_run) add_run<run_steps>(unit);
      }
      add_block(totals, apart, first);
      if (S.has_factors()) break;
    }
  }

 private:
  using V = Vec<std::int32_t>;
  using Sums = Registers<Vecs<std::int32_t, Vectors>, Rows>;
  static constexpr int run_steps = S.run / 4;
  static constexpr int panel_vectors = lowp_width / lanes<float>;

  template <int First>
  HWY_INLINE void add_run(Index unit) {
    const Index run = unit * (longest_run / S.run) + First / run_steps;
    if constexpr (S.passes == Scheme::Passes::Halves) {
      add_pass<First, run_steps / 2, 0>(unit, run);
      add_pass<First + run_steps / 2, run_steps / 2, 0>(unit, run);
    } else {
      add_pass<First, run_steps, 0>(unit, run);
      if constexpr (S.digits() == 2) add_pass<First, run_steps, 1>(unit, run);
    }
  }

  template <int First, int Steps, int Digit>
  HWY_INLINE void add_pass(Index unit, Index run) {
    constexpr bool biased = S.biased && Digit == 0;
    Sums parts;
    KDISPATCH_FOR_ROWS {
      const V start = splat(biased ? a_[r].terms[run] : 0);
      KDISPATCH_FOR_VECTORS parts[r][v] = start;
    }
    add_steps<First, First + Steps, Digit, !biased>(parts, unit);
    KDISPATCH_FOR_VECTORS {
      V factor = splat(S.by_pairs ? 0x00010001 : 1);
      if constexpr (S.has_factors()) factor = b_[v].factor(run);
      if constexpr (S.digits() == 2 && Digit == 0)
        factor = hn::And(hn::ShiftLeft<4>(factor), splat(~0x000F0000));
      KDISPATCH_FOR_ROWS {
        if constexpr (S.by_pairs) {
          sums_[r][v] = hn::Add(sums_[r][v], multiply_pairs<32>(parts[r][v], factor));
        } else {
          sums_[r][v] =
              hn::Add(sums_[r][v], S.has_factors() ? hn::Mul(parts[r][v], factor) : parts[r][v]);
        }
      }
    }
  }

  template <int Step, int End, int Digit, bool FromZero>
  HWY_INLINE void add_steps(Sums& parts, Index unit) const {
    limit_hoisting();
    Vecs<std::int32_t, Vectors> b;
    KDISPATCH_FOR_VECTORS b[v] = in_register(b_[v].template codes<Step, Digit>(unit));
    KDISPATCH_FOR_ROWS {
      const V a = splat(a_[r].words[unit * unit_steps + Step]);
      KDISPATCH_FOR_VECTORS {
        if constexpr (!S.by_pairs) {
          parts[r][v] = add_byte_quads<S.by_dot>(parts[r][v], a, b[v]);
        } else if constexpr (FromZero) {
          parts[r][v] = multiply_pairs<16>(a, b[v]);
        } else {
          parts[r][v] = add_lanes<16>(parts[r][v], multiply_pairs<16>(a, b[v]));
        }
      }
    }
    if constexpr (Step + 1 < End) add_steps<Step + 1, End, Digit, false>(parts, unit);
  }

  HWY_INLINE void add_block(Matrix<float> totals, Index apart, Index unit) const {
    const Tag<float> d;
    Registers<Vecs<float, Vectors>, Rows> values;
    KDISPATCH_FOR_VECTORS {
      const Vec<float> scale = b_[v].scale(unit);
      KDISPATCH_FOR_ROWS values[r][v] = in_register(hn::Mul(hn::ConvertTo(d, sums_[r][v]), scale));
    }
    constexpr int runs = S.has_minimums ? S.block / S.run : 0;
    if constexpr (runs > 0) {
      KDISPATCH_UNROLL
      for (int run = 0; run < runs; ++run) {
        limit_hoisting();
        Vecs<float, Vectors> offsets;
        KDISPATCH_FOR_VECTORS offsets[v] = b_[v].offset(unit + run);
        KDISPATCH_FOR_ROWS {
          const Vec<float> sum_of_a = cast_to<float>(splat(a_[r].terms[unit + run]));
          KDISPATCH_FOR_VECTORS values[r][v] = add_product(values[r][v], offsets[v], sum_of_a);
        }
      }
    }
    KDISPATCH_FOR_ROWS {
      const Vec<float> a_scale = splat(a_[r].scales[unit]);
      KDISPATCH_FOR_VECTORS {
        float* const to = totals.data + r * totals.row + v / panel_vectors * apart +
                          v % panel_vectors * lanes<float>;
        hn::StoreU(hn::MulAdd(values[r][v], a_scale, hn::LoadU(d, to)), d, to);
      }
    }
  }

  const RoundedChunk* a_;
  const Columns* b_;
  Sums sums_;
};

#undef KDISPATCH_FOR_VECTORS

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
