// The B of a matmul, packed, quantized or imported once for many calls.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>

#include "kdispatch/base/access.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/detail/matmul/joined.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/detail/weights/import.hpp"
#include "kdispatch/detail/weights/import_gguf.hpp"
#include "kdispatch/detail/weights/pack.hpp"
#include "kdispatch/detail/weights/quantize.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/view.hpp"
#include "kdispatch/types/weight_options.hpp"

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
/// Under `Precision::Fast`, floats are rounded to 16 bits, and only a `Fast` call can multiply
/// them.
template <detail::AnyDispatcher D, class Element>
auto pack_weights(const D& dispatcher, const View<Element, 2>& b) {
  using T = std::remove_const_t<Element>;
  return detail::Access::make<PackedWeights<T>>(detail::pack_for<T>(detail::Call(dispatcher), b));
}

/// Packs on the caller's thread.
template <class Element>
auto pack_weights(const View<Element, 2>& b) {
  return pack_weights(detail::Serial{}, b);
}

/// The B of a matmul as 8-bit or 4-bit codes, with a scale for each block of each column. It never
/// changes, so any number of threads can use it, on any path. Copies share the memory.
class QuantizedWeights {
 public:
  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const { return detail::Access::contents(*this).extent(axis); }
  /// The bits of a code: 8 or 4.
  int bits() const { return detail::format_of(detail::Access::contents(*this).type).bits; }
  /// How many weights along k share a scale.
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

/// The B of a matmul with `float` activations, in any format, or in several side by side. It never
/// changes, so any number of threads can use it, on any path. Copies share the memory.
class Weights {
 public:
  /// Holds no weights yet.
  Weights() = default;

  /// Shares the memory of `packed`.
  template <class T>
  requires std::same_as<T, float> || detail::Half<T> Weights(
      const PackedWeights<T>& packed)  // NOLINT(google-explicit-constructor)
      : Weights(detail::Access::contents(packed)) {}
  /// Shares the memory of `quantized`.
  Weights(const QuantizedWeights& quantized)  // NOLINT(google-explicit-constructor)
      : Weights(detail::Access::contents(quantized)) {}

  /// k for axis 0, n for axis 1.
  Index extent(Index axis) const {
    const detail::JoinedWeights& contents = detail::Access::contents(*this);
    return detail::PackedLayout{.k = contents.k, .n = contents.n}.extent(axis);
  }

  /// The bytes of weights that it keeps alive. A slice keeps all of what it was cut from.
  Index memory_bytes() const { return detail::Access::contents(*this).memory_bytes(); }

 private:
  friend struct detail::Access;

  explicit Weights(const detail::PackedMatrix& matrix)
      : contents_(std::make_shared<const detail::JoinedWeights>(matrix)) {}

  std::shared_ptr<const detail::JoinedWeights> contents_;
};

/// Puts weights with the same inputs side by side, without a copy.
inline Weights join_outputs(std::span<const Weights> parts) {
  return detail::Access::make<Weights>(detail::join(parts));
}

/// `join_outputs` of a list in braces.
inline Weights join_outputs(std::initializer_list<Weights> parts) {
  return join_outputs(std::span(parts.begin(), parts.size()));
}

/// `count` outputs from `first` on, without a copy. Each cut is at an end of the weights, or a
/// multiple of 64 outputs from their start. For joined weights, those are the part that is cut.
inline Weights slice_outputs(const Weights& weights, Index first, Index count) {
  return detail::Access::make<Weights>(
      detail::slice_of(detail::Access::contents(weights), first, count));
}

/// Takes a tensor's bytes as a GGUF file holds them: a row of blocks for each output. No weight
/// changes. They are copied, on the dispatcher's threads, so the file may be closed afterwards.
template <detail::AnyDispatcher D>
Weights import_gguf_weights(const D& dispatcher, GgufType type, std::span<const std::byte> bytes,
                            const GgufExtents& extents) {
  return detail::Access::make<Weights>(
      detail::JoinedWeights(detail::import_gguf(detail::Call(dispatcher), type, bytes, extents)));
}

/// Imports on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
Weights import_gguf_weights(GgufType type, std::span<const std::byte> bytes,
                            const GgufExtents& extents) {
  return import_gguf_weights(D{}, type, bytes, extents);
}

}  // namespace kdispatch
