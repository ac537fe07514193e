// Weights as bytes, in a format that opens on every instruction set and in every later release.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "kdispatch/detail/weights/stored_filter.hpp"
#include "kdispatch/detail/weights/stored_matrix.hpp"
#include "kdispatch/packed_conv_weights.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/quantized_weights.hpp"

namespace kdispatch {

namespace detail {

template <class Weights>
inline constexpr bool is_packed_matrix = false;
template <class T>
inline constexpr bool is_packed_matrix<PackedWeights<T>> = true;

template <class Weights>
inline constexpr ElementType stored_type = ElementType::Q8;
template <class T>
inline constexpr ElementType stored_type<PackedWeights<T>> = element_type_of<T>;

/// `std::vector<std::byte>`, in a form that is compiled only when it is used.
template <class Weights>
using BytesFor = std::vector<std::enable_if_t<sizeof(Weights) != 0, std::byte>>;

template <class Weights>
constexpr void check_storable() {
  static_assert(is_packed_matrix<Weights> || std::same_as<Weights, QuantizedWeights> ||
                    std::same_as<Weights, PackedConvWeights>,
                "kdispatch: only PackedWeights, QuantizedWeights and PackedConvWeights can be "
                "saved and loaded");
  static_assert(std::endian::native == std::endian::little || sizeof(Weights) == 0,
                "kdispatch: saved weights need a little-endian machine");
}

}  // namespace detail

/// Any `PackedWeights`, `QuantizedWeights` or `PackedConvWeights` as bytes. Their number is a
/// multiple of 64, so that many can follow each other in a file and stay aligned.
template <class Weights>
std::vector<std::byte> save_weights(const Weights& weights) {
  using namespace detail;
  using Bytes = BytesFor<Weights>;
  check_storable<Weights>();
  if constexpr (std::same_as<Weights, PackedConvWeights>) {
    return save_filter<Bytes>(Access::contents(weights));
  } else if constexpr (is_low_precision(stored_type<Weights>)) {
    return save_coded<Bytes>(Access::contents(weights), stored_type<Weights>);
  } else {
    return save_panels<Bytes>(Access::contents(weights));
  }
}

/// Opens the weights that `bytes` start with, without a copy unless they must be repacked. The
/// bytes must stay unchanged for as long as the weights, or a copy of them, are used. The weights
/// keep `owner` alive for that. Kernels are fastest when the bytes start at a multiple of 64.
template <class Weights>
Weights load_weights(std::span<const std::byte> bytes,
                     const std::shared_ptr<const void>& owner = {}) {
  using namespace detail;
  check_storable<Weights>();
  constexpr ElementType type = stored_type<Weights>;
  constexpr bool is_conv = std::same_as<Weights, PackedConvWeights>;
  const Record record = open_record(bytes, owner, is_conv ? RecordKind::Conv : record_kind(type));
  if constexpr (is_conv) {
    return Access::make<Weights>(load_filter(record));
  } else if constexpr (is_low_precision(type)) {
    return Access::make<Weights>(load_coded(record, type));
  } else {
    using T = std::conditional_t<type == ElementType::F64, double, float>;
    return Access::make<Weights>(load_panels<T>(record));
  }
}

/// The same for a vector that would not outlive the call: the weights keep it.
template <class Weights>
Weights load_weights(std::vector<std::byte>&& bytes) {
  const auto owner = std::make_shared<const detail::BytesFor<Weights>>(std::move(bytes));
  return load_weights<Weights>(*owner, owner);
}

/// The size of the weights that `bytes` start with, and so where the next ones start. It reads only
/// their header.
inline std::size_t saved_weights_size(std::span<const std::byte> bytes) {
  return detail::read_header("saved_weights_size", bytes).size;
}

}  // namespace kdispatch
