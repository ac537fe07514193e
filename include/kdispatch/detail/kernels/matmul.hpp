// The contract between the drivers and the micro-kernels: one table of functions for each op and
// element type, filled for the instruction set that the process runs on. A kernel never
// allocates, schedules or decides, needs no alignment, and touches only the elements it is given.
#pragma once

#include "kdispatch/activation.hpp"
#include "kdispatch/config/machine.hpp"
#include "kdispatch/detail/base/arithmetic.hpp"
#include "kdispatch/detail/base/matrix.hpp"

namespace kdispatch::detail {

/// Turns a sum into activation(alpha * sum + beta * residual + bias).
template <class T>
struct Epilogue {
  T alpha = 1;
  T beta = 0;
  Matrix<const T> residual{};  ///< read unless beta is 0; column stride 1; may be the output
  Matrix<const T> bias{};      ///< optional; column stride 1, or 0 for one value a row
  Activation activation = Activation::None;

  Epilogue from(Index row, Index col) const {
    return {alpha, beta, residual.from(row, col), bias.from(row, col), activation};
  }
};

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
};

/// C = epilogue(start + A * B). Each sum is one chain of multiply-adds by ascending k.
template <class T>
struct Block {
  Index rows = 0;
  Index cols = 0;
  Index depth = 0;
  Matrix<const T> a{};
  Panels<T> b{};
  Matrix<T> c{};            ///< column stride 1
  Matrix<const T> start{};  ///< optional; column stride 1; may be C
  Epilogue<T> epilogue{};
  Upcoming<T> next{};
};

/// The extents and strides of a product whose C is at most one vector wide.
struct TinyShape {
  Index m, n, k, a_row, a_col, b_row, c_row;
};

inline constexpr Index most_stream_rows = 48;
inline constexpr int sweep_depth = 6;

/// The bare sums of A * B, for at most `most_stream_rows` rows and a B that is read once.
template <class T, class B = T>
struct StreamBlock {
  Index rows = 0;
  Index cols = 0;
  Index depth = 0;
  Matrix<const T> a{};
  Matrix<const B> b{};
  Matrix<T> sums{};     ///< column stride 1
  bool gapped = false;  ///< whether B is short runs with gaps, which the hardware does not prefetch
  bool in_order = false;  ///< whether each sum must be one chain by ascending k
};

template <class T>
struct MatmulKernels {
  Index lanes;
  Index panel_width;
  void (*multiply)(const Block<T>& block);
  /// C = A * B with the same chains, where filling in a block would take as long as the product.
  void (*multiply_tiny)(const T* a, const T* b, T* c, const TinyShape& shape);
  /// Sets the sums. A's rows and B's columns are contiguous.
  void (*dot)(const StreamBlock<T>& block);
  /// Adds to the sums. B's rows are contiguous.
  void (*sweep)(const StreamBlock<T>& block);
  /// Takes any strides, and is fast when each side has a stride of 1.
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
  /// Writes [depth, panel_width] panels, `panel_stride` apart.
  void (*pack)(Matrix<const T> b, Index depth, Index cols, T* panels, Index panel_stride);
};

/// Each takes one contiguous row, and `y` may be an input.
template <class T>
struct RowKernels {
  void (*softmax)(const T* x, T* y, Index count);
  /// These two write nothing, and return false, if the squares overflow.
  bool (*layer_norm)(const T* x, const T* gamma, const T* beta, T* y, Index count, T epsilon);
  bool (*rms_norm)(const T* x, const T* gamma, T* y, Index count, T epsilon);
  void (*activate)(const T* x, T* y, Index count, Activation activation);
  void (*add)(const T* a, const T* b, T* y, Index count);
  void (*multiply)(const T* a, const T* b, T* y, Index count);
};

/// Online softmax: for each query, the largest score so far, the sum of exp(score - max), and the
/// values weighted likewise. `max` starts at the lowest finite number.
template <class T>
struct RunningSoftmax {
  T* max;
  T* sum;
  T* values;
  Index value_dim;
};

/// A panel here is [depth, panel_width], with a query in each column; `cols` is whole vectors.
template <class T>
struct AttentionKernels {
  /// Makes column j of the panel `scale` times the contiguous `rows[j]`.
  void (*rows_to_panel)(const T* const* rows, Index count, Index depth, T scale, T* panel);
  /// Writes each column of the panel, divided by its sum, to `rows[j]`; zeros for a sum of 0.
  void (*panel_to_rows)(const RunningSoftmax<T>& state, T* const* rows, Index count);
  /// These two take a panel, or one row of any length. An addend of -inf hides any score.
  void (*softcap)(T* scores, Index rows, Index cols, T cap);
  void (*add_or_hide)(T* scores, const T* addends, Index rows, Index cols);
  /// Hides the keys of column j that are outside [first[j], end[j]).
  void (*hide_outside)(T* scores, Index keys, Index cols, const T* first, const T* end);
  /// Turn scores into weights, and rescale the state to the new max: for a panel, and for a row.
  void (*weigh_panel)(T* scores, Index keys, Index cols, const RunningSoftmax<T>& state);
  void (*weigh_row)(T* scores, Index keys, const RunningSoftmax<T>& state);
};

template <class T>
struct RopeKernels {
  /// On entry, `sines` holds the angles as fractions of a turn in [-0.5, 0.5].
  void (*sin_cos)(T* sines, T* cosines, Index count);
  /// Rotate `count` elements; `y` may be `x`. Halves take an angle for each pair. Neighbours take
  /// one for each element, negated for the first of a pair.
  void (*rotate_halves)(const T* x, T* y, const T* sines, const T* cosines, Index count);
  void (*rotate_neighbours)(const T* x, T* y, const T* sines, const T* cosines, Index count);
};

// Defined under simd/, which kdispatch::compiled builds once.
template <class T>
const MatmulKernels<T>& matmul_kernels(Isa isa);
template <class T>
const RowKernels<T>& row_kernels(Isa isa);
template <class T>
const AttentionKernels<T>& attention_kernels(Isa isa);
template <class T>
const RopeKernels<T>& rope_kernels(Isa isa);
template <Index M, Index N, Index K, class T, class... OptionalEpilogue>
inline void multiply_static(Isa isa, const T* a, const T* b, T* c,
                            const OptionalEpilogue&... epilogue);

}  // namespace kdispatch::detail
