// Copies, transposes and packing.
#ifndef KDISPATCH_COPY_INL
#define KDISPATCH_COPY_INL

#include <utility>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Evenly spaced rows, indexed like an array of pointers.
template <class T>
struct StridedRows {
  T* data;
  Index stride;

  HWY_INLINE T* operator[](Index row) const { return data + row * stride; }
};

/// Vector i holds element `col + i` of a vector's worth of rows, from `first` on.
template <class T, class Rows>
HWY_INLINE Square<T> load_transposed(const Rows& rows, Index first, Index col) {
  constexpr Index side = block_lanes<T>;
  Square<T> square;
  KDISPATCH_UNROLL
  for (Index i = 0; i < side; ++i) square[i] = load_blocks(Tag<T>(), rows, first + i, col);
  return transposed_blocks<T>(square);
}

/// Calls `body(along, across)` for the corner of each piece of a vector by a block. At the edges
/// they overlap.
template <class T, class Body>
HWY_INLINE void for_each_piece(Index length, Index breadth, const Body& body) {
  for (Index along = 0; along < length; along += lanes<T>) {
    for (Index across = 0; across < breadth; across += block_lanes<T>)
      body(std::min(along, length - lanes<T>), std::min(across, breadth - block_lanes<T>));
  }
}

/// to[c][r] = from[r][c]
template <class T, class From, class To>
HWY_INLINE void transpose(const From from, const To to, Index rows, Index cols) {
  constexpr Index side = block_lanes<T>;
  if (rows >= lanes<T> && cols >= side) {
    for_each_piece<T>(rows, cols, [&](Index row, Index col) KDISPATCH_LAMBDA {
      const Square<T> square = load_transposed<T>(from, row, col);
      KDISPATCH_UNROLL
      for (Index i = 0; i < side; ++i) hn::StoreU(square[i], Tag<T>(), to[col + i] + row);
    });
  } else if (side < lanes<T> && cols >= lanes<T> && rows >= side) {
    for_each_piece<T>(cols, rows, [&](Index col, Index row) KDISPATCH_LAMBDA {
      Square<T> square;
      KDISPATCH_UNROLL
      for (Index i = 0; i < side; ++i) square[i] = hn::LoadU(Tag<T>(), from[row + i] + col);
      square = transposed_blocks<T>(square);
      KDISPATCH_UNROLL
      for (Index i = 0; i < side; ++i) store_blocks(square[i], to, col + i, row);
    });
  } else {
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col) to[col][row] = from[row][col];
    }
  }
}

template <class T>
HWY_NOINLINE void copy_matrix(Matrix<const T> from, Matrix<T> to, Index rows, Index cols) {
  if (to.col != 1 && to.row == 1) {
    from = from.transposed();
    to = to.transposed();
    std::swap(rows, cols);
  }
  if (to.col == 1 && from.col == 1 && cols >= lanes<T>) {
    for (Index row = 0; row < rows; ++row) {
      const T* const source = &from(row, 0);
      T* const target = &to(row, 0);
      const auto move = [&](Index at) KDISPATCH_LAMBDA {
        hn::StoreU(hn::LoadU(Tag<T>(), source + at), Tag<T>(), target + at);
      };
      for (Index at = 0; at < cols - lanes<T>; at += lanes<T>) move(opaque(at));
      move(cols - lanes<T>);  // the last vector overlaps the one before
    }
  } else if (to.col == 1 && from.col == 1) {
    for (Index row = 0; row < rows; ++row) {
      const EdgeSpan<T> span{0, cols};
      if (cols > 0) span.store(span.load(&from(row, 0)), &to(row, 0));
    }
  } else if (to.col == 1 && from.row == 1) {
    // Strips keep the half-written lines of the destination in L1.
    constexpr Index strip = 64;
    for (Index row = 0; row < rows; row += strip) {
      if (row > 0) row = std::min(row, rows - lanes<T>);  // a short last one overlaps
      transpose<T>(StridedRows<const T>{&from(row, 0), from.col},
                   StridedRows<T>{&to(row, 0), to.row}, cols, std::min(strip, rows - row));
    }
  } else {
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col) to(row, col) = from(row, col);
    }
  }
}

/// A block of B is many short runs, which the prefetchers of Zen 5 do not follow. Other CPUs with
/// AVX-512 were not timed.
inline constexpr bool packing_prefetches = target_isa == Isa::Avx512;

/// Copies `Rows` rows into each panel. Several at once fill whole runs of a panel, while the
/// source is still read along its rows.
template <int Rows, class T>
HWY_INLINE void pack_rows(Matrix<const T> b, Index cols, T* panel, Index panel_stride) {
  const Tag<T> d;
  for (Index col = 0; col < cols; col += width<T>, panel += panel_stride) {
    KDISPATCH_UNROLL
    for (Index row = 0; row < Rows; ++row) {
      KDISPATCH_UNROLL
      for (Index at = 0; at < width<T>; at += lanes<T>) {
        const T* const from = b.data + row * b.row + col + at;
        if (packing_prefetches) __builtin_prefetch(from + 2 * Rows * b.row, 0, 2);
        hn::StoreU(hn::LoadU(d, from), d, panel + row * width<T> + at);
      }
    }
  }
}

/// Transposes a column-major B a strip at a time, and prefetches the next strip or panel.
template <class T>
HWY_INLINE void pack_columns(Matrix<const T> b, Index depth, T* panel) {
  constexpr Index strip = 2 * lanes<T>;
  for (Index row = 0; row < depth; row += strip) {
    const T* next = b.data + (row + strip < depth ? row + strip : width<T> * b.col);
    for (Index col = 0; col < width<T>; ++col, next += b.col) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + lanes<T>, 0, 2);
    }
    copy_matrix<T>(b.from(row, 0), {panel + row * width<T>, width<T>, 1},
                   std::min(strip, depth - row), width<T>);
  }
}

template <class T>
void pack_panels(Matrix<const T> b, Index depth, Index cols, T* panels, Index panel_stride) {
  if (depth == 0) return;
  Index packed = 0;
  if (b.col == 1) {
    constexpr int group = 8;
    packed = round_down(cols, width<T>);
    Index row = 0;
    for (; row + group <= depth; row += group) {
      pack_rows<group>(b.from(row, 0), packed, panels + row * width<T>, panel_stride);
    }
    for (; row < depth; ++row) {
      pack_rows<1>(b.from(row, 0), packed, panels + row * width<T>, panel_stride);
    }
  } else if (packing_prefetches && b.row == 1) {
    for (; packed + width<T> <= cols; packed += width<T>)
      pack_columns(b.from(0, packed), depth, panels + packed / width<T> * panel_stride);
  }
  for (Index col = packed; col < cols; col += width<T>) {
    copy_matrix<T>(b.from(0, col), {panels + col / width<T> * panel_stride, width<T>, 1}, depth,
                   std::min(width<T>, cols - col));
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
