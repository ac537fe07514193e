// The entry points of `save_weights` and `load_weights`. They map each public class of weights to
// its kind of record, and to the functions that write and read that kind.
#pragma once

#include <concepts>
#include <cstddef>
#include <vector>

#include "kdispatch/base/access.hpp"
#include "kdispatch/detail/weights/pack_transposed.hpp"
#include "kdispatch/detail/weights/stored_filter.hpp"
#include "kdispatch/detail/weights/stored_joined.hpp"

namespace kdispatch::detail {

/// The element type of a class that holds a matrix. It is `std::byte` for quantized weights, and
/// for the classes that do not need one.
template <class Holder>
struct StoredElement {
  static_assert(
      std::same_as<Holder, Weights> || std::same_as<Holder, QuantizedWeights> ||
          std::same_as<Holder, PackedConvWeights> || std::same_as<Holder, QuantizedConvWeights> ||
          std::same_as<Holder, PackedConvTransposeWeights>,
      "kdispatch: only weights that were packed, quantized or imported can be saved and loaded");
  using Type = std::byte;
};
template <class T>
struct StoredElement<PackedWeights<T>> {
  using Type = T;
};

/// `std::vector<std::byte>`, in a form that is compiled only when it is used.
template <class Holder>
using BytesFor = std::vector<std::enable_if_t<sizeof(Holder) != 0, std::byte>>;

template <class Holder, class B = typename StoredElement<Holder>::Type>
BytesFor<Holder> save_record(const Holder& weights) {
  if constexpr (std::same_as<Holder, PackedConvWeights>) {
    return save_filter<BytesFor<Holder>>(Access::contents(weights), RecordKind::Conv);
  } else if constexpr (std::same_as<Holder, PackedConvTransposeWeights>) {
    return save_filter<BytesFor<Holder>>(Access::contents(weights), RecordKind::ConvTranspose);
  } else if constexpr (std::same_as<Holder, QuantizedConvWeights>) {
    return save_quantized_filter<BytesFor<Holder>>(Access::contents(weights));
  } else if constexpr (std::same_as<Holder, Weights>) {
    return save_joined<BytesFor<Holder>>(Access::contents(weights));
  } else {
    return save_matrix<BytesFor<Holder>, B>(Access::contents(weights));
  }
}

template <class Holder, class Bytes, class B = typename StoredElement<Holder>::Type>
Holder load_record(const Bytes& bytes, const Loading& loading) {
  if constexpr (std::same_as<Holder, PackedConvWeights>) {
    return Access::make<Holder>(load_filter(open_record(bytes, loading, RecordKind::Conv)));
  } else if constexpr (std::same_as<Holder, PackedConvTransposeWeights>) {
    return Access::make<Holder>(
        with_by_taps(load_filter(open_record(bytes, loading, RecordKind::ConvTranspose)), {}));
  } else if constexpr (std::same_as<Holder, QuantizedConvWeights>) {
    return Access::make<Holder>(
        load_quantized_filter(open_record(bytes, loading, RecordKind::QuantizedConv)));
  } else if constexpr (std::same_as<Holder, Weights>) {
    return Access::make<Holder>(load_joined(bytes, loading));
  } else {
    const RecordKind kind =
        std::same_as<B, std::byte> ? RecordKind::Quantized : record_kind(element_type_of<B>);
    return Access::make<Holder>(load_matrix<B>(open_record(bytes, loading, kind)));
  }
}

}  // namespace kdispatch::detail
