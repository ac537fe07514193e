#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/weights/import.hpp"
#include "kdispatch/detail/weights/quantize.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/float16.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

struct QuantizeOptions {
  int bits = 8;    ///< 8 or 4
  int block = 32;  ///< how many weights along k share a scale: 16, or a multiple of 32
};

/// The B of a matmul as 8-bit or 4-bit codes, with a scale for each block of each column. It never
/// changes, so any number of threads can use it, on any path. Copies share the memory.
class QuantizedWeights {
 public:
  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const {
    if (axis != 0 && axis != 1) detail::fail("extent: axis ", axis, " is outside a matrix");
    return axis == 0 ? layout().k : layout().n;
  }
  int bits() const { return static_cast<int>(detail::bits_of(layout().type)); }
  int block() const { return static_cast<int>(layout().block); }

 private:
  detail::CodedLayout layout() const {
    if (!contents_) return {};
    return *contents_;
  }

  friend struct detail::Access;
  std::shared_ptr<const detail::CodedMatrix> contents_;
};

namespace detail {

template <class T>
concept FloatOrHalf = std::same_as<T, float> || Half<T>;

template <class Code, class Scale>
QuantizedWeights import_weights(const View<const Code, 2>& codes,
                                const View<const Scale, 2>& scales,
                                const View<const Code, 2>* zero_points,
                                const QuantizeOptions& options) {
  static_assert(std::same_as<Code, std::int8_t> || std::same_as<Code, std::uint8_t>,
                "kdispatch: codes must be int8_t or uint8_t, one for each weight");
  static_assert(FloatOrHalf<Scale>, "kdispatch: scales must be float, bfloat16 or float16");
  const CodedLayout layout =
      quantized_layout(import_op, codes.extent(0), codes.extent(1), options.bits, options.block);
  return Access::make<QuantizedWeights>(import_matrix(codes, scales, zero_points, layout));
}

}  // namespace detail

/// Quantizes a [k, n] matrix on the dispatcher's threads. Pass `w.transposed()` for an [n, k] one.
/// No weight moves by more than 1/252 (8 bits) or 1/14 (4 bits) of its block's largest magnitude,
/// plus the least denormal.
template <detail::AnyDispatcher D, class Element>
QuantizedWeights quantize_weights(const D& dispatcher, const View<Element, 2>& b,
                                  const QuantizeOptions& options = {}) {
  using T = std::remove_const_t<Element>;
  static_assert(detail::FloatOrHalf<T>,
                "kdispatch: quantize_weights takes float, bfloat16 or float16");
  const detail::CodedLayout layout = detail::quantized_layout(
      "quantize_weights", b.extent(0), b.extent(1), options.bits, options.block);

  return detail::Access::make<QuantizedWeights>(
      detail::quantize_matrix<T>({b.data(), b.stride(0), b.stride(1)}, layout,
                                 detail::Call(dispatcher).workers(detail::volume(b.size()))));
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
  using T = std::remove_const_t<Code>;
  static_assert(detail::InputOf<ZeroPoint, T>, "kdispatch: zero points must have the codes' type");
  const View<const T, 2> zeros = zero_points;
  return detail::import_weights<T, std::remove_const_t<Scale>>(codes, scales, &zeros, options);
}

/// The zero point is 0 for int8_t codes, as in Q8_0, and 2^(bits - 1) for uint8_t, as in Q4_0.
template <class Code, class Scale>
QuantizedWeights import_quantized_weights(const View<Code, 2>& codes, const View<Scale, 2>& scales,
                                          const QuantizeOptions& options = {}) {
  return detail::import_weights<std::remove_const_t<Code>, std::remove_const_t<Scale>>(
      codes, scales, nullptr, options);
}

}  // namespace kdispatch
