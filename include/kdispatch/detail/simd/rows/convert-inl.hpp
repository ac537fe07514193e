// The kernels of `convert`, `copy` and `quantize_rows`, which copy a matrix and may convert between
// float and a narrower type. The conversion itself needs contiguous rows, so `convert` passes a
// matrix with other strides through a small dense tile on the stack.
#ifndef KDISPATCH_CONVERT_INL
#define KDISPATCH_CONVERT_INL

#include <cassert>

#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/matmul/dot-inl.hpp"
#include "kdispatch/detail/simd/matmul/sweep-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Both sides' rows are contiguous.
template <class From, class To>
HWY_NOINLINE void convert_rows(Matrix<const From> from, Matrix<To> to, Index rows, Index cols) {
  assert(from.col == 1 && to.col == 1);
  if (from.row == cols && to.row == cols) cols *= std::exchange(rows, 1);
  for (Index row = 0; row < rows; ++row) {
    const From* const source = from.data + row * from.row;
    To* const target = to.data + row * to.row;
    for_each_chained<float>(cols, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
      span.store(span.template load<true>(source), target);
    });
  }
}

/// A copy that converts nothing. Floats have a vector transpose.
template <class T>
HWY_INLINE void rearrange(Matrix<const T> from, Matrix<T> to, Index rows, Index cols) {
  if constexpr (!Real<T>) {
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; ++col) to(row, col) = from(row, col);
    }
  } else {
    copy_matrix<T>(from, to, rows, cols);
  }
}

/// A side whose rows are not contiguous passes through a dense tile.
template <class From, class To>
void convert_matrix(AnyMatrix any, Matrix<To> to, Index rows, Index cols) {
  Matrix<const From> from = any.as<From>();
  if (rows == 0 || cols == 0) return;
  // Transpose both matrices if that gives the 16-bit side the smaller stride along its rows.
  const Index row_step = Real<To> ? from.row : to.row;
  const Index col_step = Real<To> ? from.col : to.col;
  if (rows > 1 && (cols == 1 || (col_step != 1 && magnitude(row_step) < magnitude(col_step)))) {
    from = from.transposed();
    to = to.transposed();
    std::swap(rows, cols);
  }
  if (from.col == 1 && to.col == 1) return convert_rows(from, to, rows, cols);

  constexpr Index tile_rows = 32;
  constexpr Index tile_cols = 64;
  std::array<From, tile_rows * tile_cols> gathered;
  std::array<To, tile_rows * tile_cols> converted;
  for (Index row = 0; row < rows; row += tile_rows) {
    for (Index col = 0; col < cols; col += tile_cols) {
      const Index height = std::min(tile_rows, rows - row);
      const Index length = std::min(tile_cols, cols - col);
      Matrix<const From> source = from.from(row, col);
      if (from.col != 1) {
        rearrange<From>(source, {gathered.data(), length, 1}, height, length);
        source = {gathered.data(), length, 1};
      }
      const Matrix<To> target =
          to.col == 1 ? to.from(row, col) : Matrix<To>{converted.data(), length, 1};
      convert_rows(source, target, height, length);
      if (to.col != 1) rearrange<To>(target, to.from(row, col), height, length);
    }
  }
}

template <class T>
void copy_any(AnyMatrix from, Matrix<T> to, Index rows, Index cols) {
  copy_matrix<T>(from.as<T>(), to, rows, cols);
}

template <class B>
inline constexpr HalfKernels<B> half_table{dot<float, B>, sweep<float, B>, convert_matrix<B, float>,
                                           convert_matrix<float, B>};

/// The kernel of `quantize_rows`. One pass finds a row's largest magnitude, which sets the scale,
/// and a second rounds the row to int8. It divides by the scale as the scalar form does, so that
/// both give the same codes.
template <class T>
T quantize_one_row(const T* x, std::int8_t* codes, Index count) {
  const T scale = row_scale(largest_magnitude<T>(x, count, 0));
  if (!(scale > 0)) {
    std::fill_n(codes, count, 0);
    return scale;
  }
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    // Round ignores the rounding mode. A denormal scale is so coarse that codes may pass 127.
    const Vec<T> rounded = hn::Round(hn::Div(span.load(x), splat(scale)));
    span.store(hn::Min(hn::Max(rounded, splat<T>(-127)), splat<T>(127)), codes);
  });
  return scale;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
