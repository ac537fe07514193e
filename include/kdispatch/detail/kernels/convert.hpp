// The contracts of the kernels that read or write 16-bit floats or rows of int8: conversions,
// copies, the row quantizer, and the matmul kernels that stream a 16-bit B. The rules in matmul.hpp
// apply to them too.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/plan/formats.hpp"

namespace kdispatch::detail {

/// `B` is `bfloat16` or `float16`.
template <class B>
struct HalfKernels {
  /// As in `SumKernels`.
  StreamKernel<float> dot;
  StreamKernel<float> sweep;
  /// These give the same bits as the scalar conversions. They take any strides, and are fast when
  /// each matrix has a stride of 1 along one axis.
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols);
  void (*narrow)(AnyMatrix from, Matrix<B> to, Index rows, Index cols);
};

template <class To>
using ConvertKernel = void (*)(AnyMatrix from, Matrix<To> to, Index rows, Index cols);

/// Returns the scale of a row of int8 codes, given the row's largest magnitude. If the scale is 0
/// or NaN, all the codes must be 0.
template <class T>
T row_scale(T largest) {
  return std::isfinite(largest) ? largest / 127 : std::numeric_limits<T>::quiet_NaN();
}

/// Writes the codes of a contiguous row, and returns their scale.
template <class T>
using RowQuantizer = T (*)(const T* x, std::int8_t* codes, Index count);

// Defined in simd/tables.hpp.
template <class B>
const HalfKernels<B>& half_kernels(Isa isa);
template <class T>
ConvertKernel<T> copy_kernel(Isa isa);
template <class T>
RowQuantizer<T> row_quantizer(Isa isa);

}  // namespace kdispatch::detail
