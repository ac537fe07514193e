// Dot products, for few rows against a column-major B.
//
// Each column is contiguous, so the vector lanes run along K, and B needs no transposing. A tile
// keeps a vector of partial sums for each of its rows and columns, and adds up the lanes at the
// end. So a sum is as many chains as a vector has lanes, and rounds differently from the float
// tile's.
#ifndef KDISPATCH_DOT_INL
#define KDISPATCH_DOT_INL

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T, class B, int Rows, int Cols>
class DotTile {
 public:
  static constexpr int count = Rows * Cols;
  using Lhs = std::array<const T*, Rows>;
  using Rhs = std::array<const B*, Cols>;

  HWY_INLINE DotTile() {
    // Two loops: `KDISPATCH_UNROLL` stops at 16, and one that is left rolled spills the sums.
    KDISPATCH_FOR_ROWS {
      KDISPATCH_UNROLL
      for (int c = 0; c < Cols; ++c) sums_[r][c] = hn::Zero(Tag<T>());
    }
  }
  HWY_INLINE DotTile(const Lhs& a, const Rhs& b, Index depth, Index distance = 0) : DotTile() {
    if (target_isa != Isa::Avx512 || distance == 0) {
      accumulate(a, b, depth);
      return;
    }
    for_each_span<T>(depth, [&](auto span) KDISPATCH_LAMBDA {
      Index at = span.offset + distance;
      opaque(at);
      KDISPATCH_UNROLL
      for (int c = 0; c < Cols; ++c) __builtin_prefetch(b[c] + at);
      step(span, a, b);
    });
  }

  HWY_INLINE void accumulate(const Lhs& a, const Rhs& b, Index depth) {
    for_each_span<T>(depth, [&](auto span) KDISPATCH_LAMBDA { step(span, a, b); });
  }

  /// Row by row. A transpose lines up the lanes of several sums, to add them all at once.
  HWY_INLINE std::array<T, count> totals() const {
    constexpr Index side = block_lanes<T>;
    static_assert(count % side == 0);
    std::array<T, count> totals;
    KDISPATCH_UNROLL
    for (Index first = 0; first < count; first += side) {
      Square<T> square;
      KDISPATCH_UNROLL
      for (Index i = 0; i < side; ++i) square[i] = sums_[(first + i) / Cols][(first + i) % Cols];
      hn::StoreU(add_blocks(add_across<T>(square)), BlockTag<T>(), totals.data() + first);
    }
    return totals;
  }

 private:
  /// The shorter side stays in registers while the longer one passes through a single one.
  template <class Span>
  HWY_INLINE void step(Span span, const Lhs& a, const Rhs& b) {
    constexpr bool holds_a = Rows < Cols;
    constexpr int held_count = std::min(Rows, Cols);
    constexpr int passing_count = std::max(Rows, Cols);
    constexpr bool spare = count + held_count + 1 < registers;
    Registers<Vec<T>, held_count> held;
    KDISPATCH_UNROLL
    for (int i = 0; i < held_count; ++i)
      held[i] =
          in_register(span.padded(holds_a ? span.load(a[i]) : span.template load<spare>(b[i]), 0));
    KDISPATCH_UNROLL
    for (int j = 0; j < passing_count; ++j) {
      if (j > 0 && j % 2 == 0) limit_hoisting();
      Vec<T> passing = span.padded(holds_a ? span.template load<spare>(b[j]) : span.load(a[j]), 0);
      if (held_count > 1) passing = in_register(passing);
      KDISPATCH_UNROLL
      for (int i = 0; i < held_count; ++i) {
        Vec<T>& sum = sums_[holds_a ? i : j][holds_a ? j : i];
        if constexpr (std::is_integral_v<T>) {
          sum = B::mul_add(sum, held[i], passing);
        } else {
          sum = hn::MulAdd(held[i], passing, sum);
        }
      }
    }
  }

  Registers<Vecs<T, Cols>, Rows> sums_;
};

/// A tile's columns lie far apart, so that each walks its own long stream through B. At the edges
/// a tile repeats rows or columns, and so writes the same totals again.
template <class B, int Rows, int Cols, class T>
HWY_NOINLINE void dot_tiles(const StreamBlock<T>& block_arg) {
  using Sums = DotTile<T, B, Rows, Cols>;
  const StreamBlock<T> block = block_arg;
  const Index apart = stream_distance(block.cols, Cols);
  for (Index first = 0; first < apart; ++first) {
    std::array<Index, Cols> cols;
    std::array<const B*, Cols> b;
    KDISPATCH_UNROLL
    for (int c = 0; c < Cols; ++c) {
      cols[c] = std::min(first + c * apart, block.cols - 1);
      b[c] = block.b.template as<B>().data + cols[c] * block.b.col;
    }
    for (Index top = 0; top < block.rows; top += Rows) {
      const Index row = std::min(top, block.rows - Rows);
      std::array<const T*, Rows> a;
      KDISPATCH_FOR_ROWS a[r] = block.a.data + (row + r) * block.a.row;
      const auto totals = Sums(a, b, block.depth, top == 0 ? block.distance : 0).totals();
      KDISPATCH_FOR_ROWS {
        KDISPATCH_UNROLL
        for (int c = 0; c < Cols; ++c)
          block.sums.data[(row + r) * block.sums.row + cols[c]] = totals[r * Cols + c];
      }
    }
  }
}

/// For short columns, where placing each total would take longer than summing it. A tile's columns
/// are neighbours, so a row's totals are one store, and the tiles take turns over several streams.
template <class B, int Rows, class T>
HWY_NOINLINE void dot_short_tiles(const StreamBlock<T>& block_arg) {
  constexpr int Cols = block_lanes<T>;
  const StreamBlock<T> block = block_arg;
  const Index apart = Cols * stream_distance(ceil_div(block.cols, Cols), 4);
  for (Index first = 0; first < apart; first += Cols) {
    for (Index left = first; left < block.cols; left += apart) {
      const Index col = std::min(left, block.cols - Cols);
      std::array<const B*, Cols> b;
      KDISPATCH_UNROLL
      for (int c = 0; c < Cols; ++c) {
        b[c] = block.b.template as<B>().data + (col + c) * block.b.col;
        prefetch_run(b[c] + Cols * block.b.col, block.depth);
      }
      for (Index top = 0; top < block.rows; top += Rows) {
        const Index row = std::min(top, block.rows - Rows);
        std::array<const T*, Rows> a;
        KDISPATCH_FOR_ROWS a[r] = block.a.data + (row + r) * block.a.row;
        const auto totals = DotTile<T, B, Rows, Cols>(a, b, block.depth).totals();
        KDISPATCH_FOR_ROWS std::memcpy(&block.sums.data[(row + r) * block.sums.row + col],
                                       &totals[r * Cols], Cols * sizeof(T));
      }
    }
  }
}

/// 4 x 3 sums, the 3 vectors of the shorter side and one of the longer fill 16 registers. On 32,
/// 4 x 6 sums and 5 operands fill 29.
template <class T, class B = T>
void dot(const StreamBlock<T>& block) {
  assert(block.b.row == 1 && (block.a.col == 1 || block.depth <= 1));
  constexpr KernelChoice tile = find_kernel(KernelKind::Dot, ElementType::F32, target_isa, {});
  if constexpr (!is_fallback) {
    if (block.rows == 1) return dot_tiles<B, 1, 8>(block);
    if (block.rows == 2) return dot_tiles<B, 2, 6>(block);
    const bool by_threes = round_up(block.rows, 3) < round_up(block.rows, 4);
    if constexpr (lanes<T> == 16) {
      if (block.depth <= 256 && block.cols >= block_lanes<T>)
        return by_threes ? dot_short_tiles<B, 3>(block) : dot_short_tiles<B, 4>(block);
    }
    if (by_threes) return dot_tiles<B, 3, tile.mr() * tile.nr() / 3>(block);
  }
  dot_tiles<B, tile.mr(), tile.nr()>(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
