// Picks the record for each class of weights.
#pragma once

#include <concepts>
#include <cstddef>
#include <vector>

#include "kdispatch/detail/base/access.hpp"
#include "kdispatch/detail/weights/stored_filter.hpp"
#include "kdispatch/detail/weights/stored_matrix.hpp"

namespace kdispatch::detail {

/// The elements of a class that holds a matrix. Quantized weights count as bytes.
template <class Weights>
struct StoredElement {
  static_assert(std::same_as<Weights, QuantizedWeights> || std::same_as<Weights, PackedConvWeights>,
                "kdispatch: only PackedWeights, QuantizedWeights and PackedConvWeights can be "
                "saved and loaded");
  using Type = std::byte;
};
template <class T>
struct StoredElement<PackedWeights<T>> {
  using Type = T;
};

/// `std::vector<std::byte>`, in a form that is compiled only when it is used.
template <class Weights>
using BytesFor = std::vector<std::enable_if_t<sizeof(Weights) != 0, std::byte>>;

template <class Weights, class B = typename StoredElement<Weights>::Type>
BytesFor<Weights> save_record(const Weights& weights) {
  if constexpr (std::same_as<Weights, PackedConvWeights>) {
    return save_filter<BytesFor<Weights>>(Access::contents(weights));
  } else {
    return save_matrix<BytesFor<Weights>, B>(Access::contents(weights));
  }
}

template <class Weights, class Bytes, class Owner, class B = typename StoredElement<Weights>::Type>
Weights load_record(const Bytes& bytes, const Owner& owner) {
  if constexpr (std::same_as<Weights, PackedConvWeights>) {
    return Access::make<Weights>(load_filter(open_record(bytes, owner, RecordKind::Conv)));
  } else {
    const RecordKind kind =
        std::same_as<B, std::byte> ? RecordKind::Quantized : record_kind(element_type_of<B>);
    return Access::make<Weights>(load_matrix<B>(open_record(bytes, owner, kind)));
  }
}

}  // namespace kdispatch::detail
