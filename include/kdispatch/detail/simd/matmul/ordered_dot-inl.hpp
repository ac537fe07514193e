// Dot products whose sums are each one chain by ascending k, as `reproducible` needs, for up to
// four rows against a column-major B. Squares of B are transposed in registers, so that the lanes
// run across columns as in the float tile. 4 x 2 sums, a square of 4 vectors and a broadcast of A
// fill 13 registers.
#ifndef KDISPATCH_ORDERED_DOT_INL
#define KDISPATCH_ORDERED_DOT_INL

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

inline constexpr KernelChoice ordered_dot_tile =
    find_kernel(KernelKind::OrderedDot, ElementType::F32, target_isa, {});

/// As in the dot tile, the columns lie far apart, and the edges repeat rows or columns.
template <int Rows, class T>
HWY_NOINLINE void ordered_dot_tiles(const StreamBlock<T>& block_arg) {
  constexpr int vectors = ordered_dot_tile.nr() / lanes<float>;
  constexpr Index cols = vectors * lanes<T>;
  constexpr Index side = block_lanes<T>;
  constexpr Index line = cache_line / Index{sizeof(T)};
  const StreamBlock<T> block = block_arg;
  const Index apart = stream_distance(block.cols, cols);
  for (Index first = 0; first < apart; ++first) {
    const auto column = [&](Index lane) { return std::min(first + lane * apart, block.cols - 1); };
    std::array<const T*, cols> b;
    for (Index lane = 0; lane < cols; ++lane)
      b[lane] = block.b.template as<T>().data + column(lane) * block.b.col;
    for (Index top = 0; top < block.rows; top += Rows) {
      std::array<const T*, Rows> a;
      Registers<Vecs<T, vectors>, Rows> sums;
      KDISPATCH_FOR_ROWS {
        a[r] = block.a.data + std::min(top + r, block.rows - 1) * block.a.row;
        sums[r] = {splat<T>(0), splat<T>(0)};
      }
      const auto add = [&](int v, Index k, Vec<T> from_b) KDISPATCH_LAMBDA {
        KDISPATCH_FOR_ROWS sums[r][v] = hn::MulAdd(splat(a[r][k]), from_b, sums[r][v]);
      };
      Index k = 0;
      for (; k + line <= block.depth; k += line) {
        KDISPATCH_UNROLL
        for (int v = 0; v < vectors; ++v) {
          // A whole cache line of each column at once: all the columns may share one cache set.
          for (Index at = k; at < k + line; at += side) {
            const Square<T> square = load_transposed<T>(b, v * lanes<T>, opaque(at));
            KDISPATCH_UNROLL
            for (Index i = 0; i < side; ++i) add(v, at + i, square[i]);
          }
        }
      }
      std::array<T, cols> spill;
      for (; k < block.depth; ++k) {
        for (Index lane = 0; lane < cols; ++lane) spill[lane] = b[lane][k];
        add(0, k, hn::LoadU(Tag<T>(), spill.data()));
        add(1, k, hn::LoadU(Tag<T>(), spill.data() + lanes<T>));
      }
      KDISPATCH_FOR_ROWS {
        hn::StoreU(sums[r][0], Tag<T>(), spill.data());
        hn::StoreU(sums[r][1], Tag<T>(), spill.data() + lanes<T>);
        T* const row = block.sums.data + std::min(top + r, block.rows - 1) * block.sums.row;
        for (Index lane = 0; lane < cols; ++lane) row[column(lane)] = spill[lane];
      }
    }
  }
}

template <class T>
void ordered_dot(const StreamBlock<T>& block) {
  assert(block.b.row == 1 && block.a.col == 1);
  (block.rows == 1 ? ordered_dot_tiles<1, T> : ordered_dot_tiles<ordered_dot_tile.mr(), T>)(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
