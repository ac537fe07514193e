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

#define KDISPATCH_FOR_PARTS \
  KDISPATCH_UNROLL          \
  for (int r = 0; r < part_rows; ++r)

template <Scheme S, int Rows, int Vectors, class Columns>
class GgufTile {
 public:
  /// `a` has a chunk for each digit of each row, and `b` a source for each vector.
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
  static constexpr int digits = S.digits();
  static constexpr int part_rows = Rows * digits;
  using Parts = Registers<Vecs<std::int32_t, Vectors>, part_rows>;
  static constexpr int run_steps = S.run / 4;
  static constexpr int panel_vectors = lowp_width / lanes<float>;

  template <int First>
  HWY_INLINE void add_run(Index unit) {
    const Index run = unit * (longest_run / S.run) + First / run_steps;
    constexpr int steps = S.passes == Scheme::Passes::Halves ? run_steps / 2 : run_steps;
    add_pass<First, steps>(unit, run);
    if constexpr (steps < run_steps) add_pass<First + steps, steps>(unit, run);
  }

  template <int First, int Steps>
  HWY_INLINE void add_pass(Index unit, Index run) {
    Parts parts;
    KDISPATCH_FOR_PARTS {
      const V start = splat(S.biased ? a_[r].terms[run] : 0);
      KDISPATCH_FOR_VECTORS parts[r][v] = start;
    }
    add_steps<First, First + Steps, !S.biased>(parts, unit);
    KDISPATCH_FOR_VECTORS {
      V factor = splat(S.by_pairs ? 0x00010001 : 1);
      if constexpr (S.has_factors()) factor = b_[v].factor(run);
      const V high_factor = hn::And(hn::ShiftLeft<4>(factor), splat(~0x000F0000));
      KDISPATCH_FOR_PARTS {
        V scaled = parts[r][v];
        if constexpr (S.by_pairs) {
          scaled = multiply_pairs<32>(scaled, r % digits == 0 ? factor : high_factor);
        } else if constexpr (S.has_factors()) {
          scaled = hn::Mul(scaled, factor);
        }
        sums_[r / digits][v] = hn::Add(sums_[r / digits][v], scaled);
      }
    }
  }

  template <int Step, int End, bool FromZero>
  HWY_INLINE void add_steps(Parts& parts, Index unit) const {
    const auto from_a = [&](int r) KDISPATCH_LAMBDA {
      return splat(a_[r].words[unit * unit_steps + Step]);
    };
    const auto from_b = [&](int v) KDISPATCH_LAMBDA {
      return in_register(b_[v].template codes<Step>(unit));
    };
    limit_hoisting();
    // The shorter side stays in registers while the longer one passes through a single one.
    if constexpr (Vectors <= part_rows) {
      Vecs<std::int32_t, Vectors> b;
      KDISPATCH_FOR_VECTORS b[v] = from_b(v);
      KDISPATCH_FOR_PARTS {
        const V a = from_a(r);
        KDISPATCH_FOR_VECTORS add_step<FromZero>(parts[r][v], a, b[v]);
      }
    } else {
      Vecs<std::int32_t, part_rows> a;
      KDISPATCH_FOR_PARTS a[r] = from_a(r);
      KDISPATCH_FOR_VECTORS {
        const V b = from_b(v);
        KDISPATCH_FOR_PARTS add_step<FromZero>(parts[r][v], a[r], b);
      }
    }
    if constexpr (Step + 1 < End) add_steps<Step + 1, End, false>(parts, unit);
  }

  template <bool FromZero>
  static HWY_INLINE void add_step(V& part, V a, V b) {
    if constexpr (!S.by_pairs) {
      part = add_byte_quads<S.by_dot>(part, a, b);
    } else {
      const V products = multiply_pairs<16>(a, b);
      part = FromZero ? products : add_lanes<16>(part, products);
    }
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
      const Vec<float> a_scale = splat(a_[r * digits].scales[unit]);
      KDISPATCH_FOR_VECTORS {
        float* const to = totals.data + r * totals.row + v / panel_vectors * apart +
                          v % panel_vectors * lanes<float>;
        hn::StoreU(hn::MulAdd(values[r][v], a_scale, hn::LoadU(d, to)), d, to);
      }
    }
  }

  const RoundedChunk* a_;
  const Columns* b_;
  Registers<Vecs<std::int32_t, Vectors>, Rows> sums_;
};

#undef KDISPATCH_FOR_PARTS
#undef KDISPATCH_FOR_VECTORS

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
