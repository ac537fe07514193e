// The kernels that read or write 16-bit floats, under the contract of kernels.hpp.
#pragma once

#include "kdispatch/detail/kernels.hpp"
#include "kdispatch/float16.hpp"

namespace kdispatch::detail {

/// `B` is `bfloat16` or `float16`.
template <class B>
struct HalfKernels {
  /// As in `MatmulKernels`, but this `dot` ignores `in_order`.
  void (*dot)(const StreamBlock<float, B>& block);
  void (*sweep)(const StreamBlock<float, B>& block);
  /// These give the scalar conversions' bits. They take any strides, and are fast when each side
  /// has a stride of 1.
  void (*widen)(Matrix<const B> from, Matrix<float> to, Index rows, Index cols);
  void (*narrow)(Matrix<const float> from, Matrix<B> to, Index rows, Index cols);
};

template <class B>
const HalfKernels<B>& half_kernels(Isa isa);

}  // namespace kdispatch::detail
