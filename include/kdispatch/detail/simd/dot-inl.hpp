// The dot-product tile, for a B whose columns are contiguous: the vector lanes run along K.

namespace kdispatch::detail::HWY_NAMESPACE {

/// 3 x 4 sums, 3 vectors of A and one of B fill 16 registers; 4 x 4 leave room among 32.
inline constexpr int dot_rows = registers == 16 ? 3 : 4;
inline constexpr int dot_cols = 4;
/// The vectors of K between two turns of the prefetcher.
inline constexpr Index dot_prefetch_interval = 16;

template <class T, int Rows>
class DotTile {
 public:
  HWY_INLINE DotTile() {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) {
      KDISPATCH_UNROLL
      for (int c = 0; c < dot_cols; ++c) sums_[r][c] = hn::Zero(Tag<T>());
    }
  }

  template <class Span>
  HWY_INLINE void step(Span span, const std::array<const T*, Rows>& a,
                       const std::array<const T*, dot_cols>& b) {
    std::array<Vec<T>, Rows> held;
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) held[r] = span.padded(span.load(a[r]), 0);
    KDISPATCH_UNROLL
    for (int c = 0; c < dot_cols; ++c) {
      const Vec<T> from_b = span.padded(span.load(b[c]), 0);
      KDISPATCH_UNROLL
      for (int r = 0; r < Rows; ++r) sums_[r][c] = hn::MulAdd(held[r], from_b, sums_[r][c]);
    }
  }

  /// A transpose lines up the partial sums of several columns, to add them all at once.
  HWY_INLINE void store(Matrix<T> to, Index cols, bool accumulate) const {
    constexpr Index side = block_lanes<T>;
    const BlockTag<T> d;
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) {
      KDISPATCH_UNROLL
      for (Index c = 0; c < dot_cols; c += side) {
        Square<T> square;
        KDISPATCH_UNROLL
        for (Index i = 0; i < side; ++i) square[i] = sums_[r][c + i];
        square = transposed_blocks<T>(square);
        KDISPATCH_UNROLL
        for (Index i = 1; i < side; ++i) square[0] = hn::Add(square[0], square[i]);
        const auto totals = add_blocks(square[0]);
        T* const first = to.data + r * to.row;
        if (cols == dot_cols) {
          hn::StoreU(accumulate ? hn::Add(totals, hn::LoadU(d, first + c)) : totals, d, first + c);
          continue;
        }
        std::array<T, side> parts;
        hn::StoreU(totals, d, parts.data());
        for (Index i = c; i < std::min(c + side, cols); ++i) {
          first[i] = parts[i - c] + (accumulate ? first[i] : 0);
        }
      }
    }
  }

 private:
  std::array<std::array<Vec<T>, dot_cols>, Rows> sums_;
};

template <int Rows, class T>
HWY_NOINLINE void dot_tiles(const DotBlock<T>& block, Index row, Range cols,
                            Prefetcher& prefetcher) {
  std::array<const T*, Rows> a;
  KDISPATCH_UNROLL
  for (int r = 0; r < Rows; ++r) a[r] = block.a.data + (row + r) * block.a.row;
  const Index whole = round_down(block.depth, lanes<T>);
  for (Index col = cols.begin; col < cols.end; col += dot_cols) {
    std::array<const T*, dot_cols> b;
    KDISPATCH_UNROLL
    for (int c = 0; c < dot_cols; ++c) {  // past the edge, the last column again
      b[c] = block.b.data + std::min(col + c, cols.end - 1) * block.b.col;
    }
    DotTile<T, Rows> tile;
    for (Index k = 0; k < whole;) {
      Index end = whole;
      if (prefetcher.active()) {
        prefetcher.step();
        end = std::min(end, k + dot_prefetch_interval * lanes<T>);
      }
      for (; k < end; k += lanes<T>) tile.step(WholeSpan<T>{k}, a, b);
    }
    if (whole < block.depth) tile.step(EdgeSpan<T>{whole, block.depth - whole}, a, b);
    tile.store(block.sums.from(row, col), std::min<Index>(dot_cols, cols.end - col),
               block.accumulate);
  }
}

template <class T>
void dot(const DotBlock<T>& block) {
  const Index groups = ceil_div(block.rows, dot_rows);
  Prefetcher prefetcher(block.next, groups * ceil_div(block.cols, dot_cols) *
                                        ceil_div(block.depth, dot_prefetch_interval * lanes<T>));
  const Range cols{0, block.cols};
  for (Index row = 0; row < block.rows;) {
    const Index left = block.rows - row;
    const Index rows = left == dot_rows + 1 ? left / 2 : std::min<Index>(left, dot_rows);
    switch (rows) {
      case 1: dot_tiles<1>(block, row, cols, prefetcher); break;
      case 2: dot_tiles<2>(block, row, cols, prefetcher); break;
      case 3: dot_tiles<3>(block, row, cols, prefetcher); break;
      default: dot_tiles<dot_rows>(block, row, cols, prefetcher);
    }
    row += rows;
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
