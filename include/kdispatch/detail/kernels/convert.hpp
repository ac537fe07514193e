// The kernels that read or write 16-bit floats, under the contract of matmul.hpp.
#pragma once

#include <type_traits>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/plan/element_type.hpp"

namespace kdispatch::detail {

/// `B` is `bfloat16` or `float16`.
template <class B>
struct HalfKernels {
  /// As in `SumKernels`.
  StreamKernel<float> dot;
  StreamKernel<float> sweep;
  /// These give the scalar conversions' bits. They take any strides, and are fast when each side
  /// has a stride of 1.
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols);
  void (*narrow)(AnyMatrix from, Matrix<B> to, Index rows, Index cols);
};

template <class B>
const HalfKernels<B>& half_kernels(Isa isa);

/// For drivers that take B in any type: the table whose `dot` and `sweep` read it.
template <class T, class B>
using StreamKernels = std::conditional_t<Half<B>, HalfKernels<B>, MatmulKernels<T>>;

template <class T, class B>
const StreamKernels<T, B>& stream_kernels(Isa isa) {
  if constexpr (Half<B>) {
    return half_kernels<B>(isa);
  } else {
    return matmul_kernels<T>(isa);
  }
}

}  // namespace kdispatch::detail
