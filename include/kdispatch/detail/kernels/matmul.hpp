// The contract between the drivers and the micro-kernels: one table of functions for each op and
// element type, filled for the instruction set that the process runs on. A kernel never
// allocates, schedules or decides, needs no alignment, and touches only the elements it is given.
#pragma once

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

/// B in panels of `panel_width` columns. A row-major matrix is the case `panel == panel_width`.
template <class T>
struct Panels {
  const T* data = nullptr;
  Index row = 0;
  Index panel = 0;
};

/// The packed panels that the caller will need next. Each row of a block prefetches its share of
/// them while it computes: `share` elements of each panel.
template <class T>
struct Upcoming {
  const T* panels = nullptr;
  Index share = 0;
  /// Or else, if A comes from memory: each row of tiles prefetches the next one's rows of A.
  bool rows_of_a = false;
  /// How many parts of each panel are fetched side by side.
  int streams = 1;
  /// Or else, if positive: all of B is fetched so many elements before it is read.
  Index distance = 0;
};

/// C = epilogue(A * B). Each sum is one chain of multiply-adds: by ascending k, but for `apart`.
template <class T>
struct Block {
  Index rows = 0;
  Index cols = 0;
  Index depth = 0;
  Matrix<const T> a{};
  Panels<T> b{};
  Matrix<T> c{};  ///< column stride 1
  Epilogue<T> epilogue{};
  Upcoming<T> next{};
  bool continues = false;  ///< true if the chains start from C, and not from 0
  /// In whole panels the chains may take k = 0, apart, 2 * apart, ..., then 1, apart + 1, and so
  /// on. The hardware fetches those streams of B faster than one. The driver uses this in place of
  /// prefetching B through `next`, and never both.
  Index apart = 1;
};

/// The extents and strides of a product whose C is at most one vector wide.
struct TinyShape {
  Index m, n, k, a_row, a_col, b_row, c_row;
};

/// True if `multiply_tiny` takes it, and is the faster.
constexpr bool is_tiny(Index m, Index n, Index lanes) {
  return n == lanes || (n > 0 && n < lanes && m <= 16);
}

/// The bare sums of A * B, for at most `most_stream_rows` rows and a B that is read once.
template <class T>
struct StreamBlock {
  Index rows = 0;
  Index cols = 0;
  Index depth = 0;
  Matrix<const T> a{};
  AnyMatrix b{};
  Matrix<T> sums{};       ///< column stride 1
  bool in_order = false;  ///< true if a sweep must take the rows of B in order
  Index distance = 0;     ///< for dot products, as in `Upcoming`
};

template <class T>
using StreamKernel = void (*)(const StreamBlock<T>& block);

/// What the drivers call for every weight format. `T` is the type of the sums.
template <class T>
struct SumKernels {
  /// Sets the sums. A's rows and B's columns are contiguous.
  StreamKernel<T> dot;
  /// Adds to the sums. B's rows are contiguous.
  StreamKernel<T> sweep;
  /// Takes any strides, and is fast when each side has a stride of 1.
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
  /// C = epilogue(sums), for contiguous rows. The sums may be C.
  void (*finish)(Matrix<const T> sums, const Epilogue<T>& epilogue, Matrix<T> c, Index rows,
                 Index cols);
  bool (*is_finite)(const T* x, Index count);
};

/// For weights of type `T`.
template <class T>
struct MatmulKernels : SumKernels<T> {
  Index lanes;
  Index panel_width;
  void (*multiply)(const Block<T>& block);
  /// C = A * B with the same chains, where `is_tiny`. It spares the set-up of a block.
  void (*multiply_tiny)(const T* a, const T* b, T* c, const TinyShape& shape);
  /// Writes [depth, panel_width] panels, `panel_stride` apart.
  void (*pack)(Matrix<const T> b, Index depth, Index cols, T* panels, Index panel_stride);
};

// Defined in simd/tables.hpp.
template <class T>
const MatmulKernels<T>& matmul_kernels(Isa isa);
/// Without `dot` and `sweep`, for the formats that have their own.
template <class T>
SumKernels<T> output_kernels(Isa isa);
/// A `dot` whose sums are each one chain by ascending k.
template <class T>
StreamKernel<T> ordered_dot_kernel(Isa isa);
template <Index M, Index N, Index K, class T, class... OptionalEpilogue>
inline void multiply_static(Isa isa, const T* a, const T* b, T* c,
                            const OptionalEpilogue&... epilogue);

}  // namespace kdispatch::detail
