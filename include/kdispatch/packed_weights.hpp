#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <memory>
#include <type_traits>

#include "kdispatch/detail/base/access.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/pack.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The B of a matmul, laid out for the kernels. It never changes, so any number of
/// threads can use it, on any path. Copies share the memory.
template <class T>
class PackedWeights {
 public:
  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const { return detail::Access::contents(*this).extent(axis); }

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::PackedMatrix> contents_;
};

/// Packs a [k, n] matrix on the dispatcher's threads. Pass `w.transposed()` for an [n, k] one.
template <detail::AnyDispatcher D, class Element>
auto pack_weights(const D& dispatcher, const View<Element, 2>& b) {
  using T = std::remove_const_t<Element>;
  return detail::Access::make<PackedWeights<T>>(
      detail::pack_matrix<T>(detail::Call(dispatcher), b));
}

/// Packs on the caller's thread.
template <class Element>
auto pack_weights(const View<Element, 2>& b) {
  return pack_weights(detail::Serial{}, b);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
