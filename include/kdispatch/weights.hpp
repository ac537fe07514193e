#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <concepts>
#include <initializer_list>
#include <memory>
#include <span>

#include "kdispatch/detail/matmul/entry.hpp"
#include "kdispatch/detail/matmul/joined.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/quantized_weights.hpp"

namespace kdispatch {

/// The B of a matmul with `float` activations, in any format, or in several side by side. It never
/// changes, so any number of threads can use it, on any path. Copies share the memory.
class Weights {
 public:
  Weights() = default;

  /// These two share the memory of their argument.
  template <class T>
  requires std::same_as<T, float> || detail::Half<T> Weights(
      const PackedWeights<T>& packed)  // NOLINT(google-explicit-constructor)
      : Weights(detail::Access::contents(packed)) {}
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

inline Weights join_outputs(std::initializer_list<Weights> parts) {
  return join_outputs(std::span(parts.begin(), parts.size()));
}

/// `count` outputs from `first` on, without a copy. Each cut is at an end of the weights, or a
/// multiple of 64 outputs from their start. For joined weights, those are the part that is cut.
inline Weights slice_outputs(const Weights& weights, Index first, Index count) {
  return detail::Access::make<Weights>(
      detail::slice_of(detail::Access::contents(weights), first, count));
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
