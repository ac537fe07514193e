#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <memory>
#include <type_traits>

#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/import.hpp"
#include "kdispatch/detail/weights/quantize.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/quantize_options.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

/// The B of a matmul as 8-bit or 4-bit codes, with a scale for each block of each column. It never
/// changes, so any number of threads can use it, on any path. Copies share the memory.
class QuantizedWeights {
 public:
  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const { return detail::Access::contents(*this).extent(axis); }
  int bits() const { return detail::format_of(detail::Access::contents(*this).type).bits; }
  int block() const { return static_cast<int>(detail::Access::contents(*this).block); }

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::PackedMatrix> contents_;
};

/// Quantizes a [k, n] matrix on the dispatcher's threads. Pass `w.transposed()` for an [n, k] one.
/// No weight moves by more than 1/252 (8 bits) or 1/14 (4 bits) of its block's largest magnitude,
/// plus the least denormal.
template <detail::AnyDispatcher D, class Element>
QuantizedWeights quantize_weights(const D& dispatcher, const View<Element, 2>& b,
                                  const QuantizeOptions& options = {}) {
  return detail::Access::make<QuantizedWeights>(
      detail::quantize_matrix<std::remove_const_t<Element>>(detail::Call(dispatcher), b, options));
}

/// Quantizes on the caller's thread.
template <class Element>
QuantizedWeights quantize_weights(const View<Element, 2>& b, const QuantizeOptions& options = {}) {
  return quantize_weights(detail::Serial{}, b, options);
}

/// Takes weights that were quantized elsewhere, without loss: weight = scale * (code - zero point).
/// `codes` is [k, n]; `scales` and `zero_points` are [ceil(k / block), n].
template <class Code, class Scale, class ZeroPoint>
QuantizedWeights import_quantized_weights(const View<Code, 2>& codes, const View<Scale, 2>& scales,
                                          const View<ZeroPoint, 2>& zero_points,
                                          const QuantizeOptions& options = {}) {
  return detail::Access::make<QuantizedWeights>(
      detail::import_matrix(codes, scales, &zero_points, options));
}

/// The zero point is 0 for int8_t codes, as in Q8_0, and 2^(bits - 1) for uint8_t, as in Q4_0.
template <class Code, class Scale>
QuantizedWeights import_quantized_weights(const View<Code, 2>& codes, const View<Scale, 2>& scales,
                                          const QuantizeOptions& options = {}) {
  const View<Code, 2>* const none = nullptr;
  return detail::Access::make<QuantizedWeights>(
      detail::import_matrix(codes, scales, none, options));
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
