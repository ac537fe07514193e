#pragma once

#include <memory>
#include <type_traits>

#include "kdispatch/detail/base/access.hpp"
#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/pack.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

namespace detail {

/// A [k, n] matrix as panels of `width` columns, each contiguous.
template <class T>
struct PackedMatrix {
  Index k = 0;
  Index n = 0;
  Index width = 1;
  Index panel_stride = 1;
  std::shared_ptr<const T> panels{};  ///< its own, or borrowed from saved bytes

  Indices<2> extents() const { return {k, n}; }
};

template <class T>
PackedMatrix<T> pack_matrix(Matrix<const T> b, Index k, Index n, Workers workers) {
  const MatmulKernels<T>& kernels = matmul_kernels<T>(this_process().machine.isa);
  const Index width = kernels.panel_width;
  const Index panels = ceil_div(n, width);
  if (volume(k + 1, panels, width) > volume(max_index / 16)) throw std::bad_alloc();
  // An odd number of rows keeps panels that are read side by side in different cache sets.
  const Index stride = (k | 1) * width;
  Buffer<T> memory = allocate<T>(k > 0 ? panels * stride : 0);
  constexpr Index group = 16;
  workers.for_each(k > 0 ? ceil_div(panels, group) : 0, [&](Index task, int /*worker*/) {
    const Index first = task * group * width;
    kernels.pack(b.from(0, first), k, std::min(group * width, n - first),
                 memory.get() + task * group * stride, stride);
  });
  return {k, n, width, stride, std::move(memory)};
}

}  // namespace detail

/// The B of a matmul, laid out for the kernels. It never changes, so any number of
/// threads can use it, on any path. Copies share the memory.
template <class T>
class PackedWeights {
 public:
  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const {
    if (axis != 0 && axis != 1) detail::fail("extent: axis ", axis, " is outside a matrix");
    const auto& matrix = detail::Access::contents(*this);
    return axis == 0 ? matrix.k : matrix.n;
  }

 private:
  friend struct detail::Access;
  std::shared_ptr<
      const std::conditional_t<detail::Real<T>, detail::PackedMatrix<T>, detail::CodedMatrix>>
      contents_;
};

/// Packs a [k, n] matrix on the dispatcher's threads. Pass `w.transposed()` for an [n, k] one.
template <detail::AnyDispatcher D, class Element>
auto pack_weights(const D& dispatcher, const View<Element, 2>& b) {
  using T = std::remove_const_t<Element>;
  static_assert(detail::Real<T> || detail::Half<T> || std::same_as<T, std::int8_t>,
                "kdispatch: pack_weights takes float, double, bfloat16, float16 or int8_t");
  const detail::Call call(dispatcher);
  const Machine& machine = call.machine;
  const detail::Matrix<const T> matrix{b.data(), b.extent(0) > 1 ? b.stride(0) : 1,
                                       b.extent(1) > 1 ? b.stride(1) : 1};
  const auto [k, n] = b.extents();
  const detail::Workers workers = call.workers(detail::volume(b.size()));
  if constexpr (detail::Real<T>) {
    return detail::Access::make<PackedWeights<T>>(detail::pack_matrix(matrix, k, n, workers));
  } else {
    return detail::Access::make<PackedWeights<T>>(
        detail::pack_coded(matrix, k, n, machine.isa, workers));
  }
}

/// Packs on the caller's thread.
template <class Element>
auto pack_weights(const View<Element, 2>& b) {
  return pack_weights(detail::Serial{}, b);
}

}  // namespace kdispatch
