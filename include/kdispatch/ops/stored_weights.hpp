// Weights as bytes, in a format that opens on every instruction set and in every later release.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "kdispatch/detail/weights/stored.hpp"

namespace kdispatch {

/// Any packed, quantized or imported weights as bytes. Their number is a multiple of 64, so that
/// many can follow each other in a file and stay aligned.
template <class Holder>
std::vector<std::byte> save_weights(const Holder& weights) {
  return detail::save_record(weights);
}

/// Opens the weights that `bytes` start with, without a copy unless they must be repacked. The
/// bytes must stay unchanged for as long as the weights, or a copy of them, are used. The weights
/// keep `owner` alive for that. Kernels are fastest when the bytes start at a multiple of 64.
template <class Holder>
Holder load_weights(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner = {},
                    const LoadOptions& options = {}) {
  return detail::load_record<Holder>(bytes, detail::Loading{owner, options});
}

/// `load_weights` from a vector that would not outlive the call: the weights keep it.
template <class Holder>
Holder load_weights(std::vector<std::byte>&& bytes, const LoadOptions& options = {}) {
  const auto owner = std::make_shared<const detail::BytesFor<Holder>>(std::move(bytes));
  return load_weights<Holder>(*owner, owner, options);
}

/// The size of the weights that `bytes` start with, and so where the next ones start. It reads only
/// their header.
inline std::size_t saved_weights_size(std::span<const std::byte> bytes) {
  return detail::read_header("saved_weights_size", bytes).size;
}

}  // namespace kdispatch
