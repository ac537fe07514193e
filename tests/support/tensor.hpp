// Test operands in any layout. Each touches a guard page, and its gaps hold NaN, so a stray read
// faults or spoils the result, and a stray write faults or is found by `gaps_untouched`.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <ostream>
#include <type_traits>
#include <vector>

#include "support/guarded_memory.hpp"
#include "support/random.hpp"

namespace support {

template <std::size_t Rank>
using Extents = std::array<Index, Rank>;

/// Elements in row-major order.
using Values = std::vector<double>;

enum class Storage : std::uint8_t {
  Dense,
  Padded,      ///< gaps after each row
  Transposed,  ///< the last two axes swapped, with gaps
  Permuted,    ///< the axes in any order
  Strided,     ///< gaps between the elements too
  Negative,    ///< some axes run backwards
  Repeated,    ///< one stride is 0: for inputs only
};

inline constexpr std::array output_storages{Storage::Dense,      Storage::Padded,
                                            Storage::Transposed, Storage::Permuted,
                                            Storage::Strided,    Storage::Negative};
inline constexpr std::array input_storages{Storage::Dense,    Storage::Padded,  Storage::Transposed,
                                           Storage::Permuted, Storage::Strided, Storage::Negative,
                                           Storage::Repeated};

inline std::ostream& operator<<(std::ostream& out, Storage storage) {
  constexpr std::array names{"dense",   "padded",   "transposed", "permuted",
                             "strided", "negative", "repeated"};
  return out << names.at(static_cast<std::size_t>(storage));
}

enum class Fill : std::uint8_t {
  Reals,     ///< in [-1, 1)
  Integers,  ///< -3 to 3, so that sums of products are exact in any order
  Poison,
};

/// Calls `body(element)` in row-major order.
template <std::size_t Axis = 0, class T, std::size_t Rank, class Body>
void for_each_element(const kdispatch::View<T, Rank>& view, const Body& body, Index offset = 0) {
  if constexpr (Axis == Rank) {
    body(view.data()[offset]);
  } else {
    const Index extent = view.extents()[Axis];
    const Index stride = view.strides()[Axis];
    for (Index i = 0; i < extent; ++i) for_each_element<Axis + 1>(view, body, offset + i * stride);
  }
}

template <class T, std::size_t Rank>
Values values_of(const kdispatch::View<T, Rank>& view) {
  Values values(view.size());
  double* next = values.data();
  for_each_element(view, [&](const T& element) { *next++ = element; });
  return values;
}

template <class T, std::size_t Rank>
void assign(const kdispatch::View<T, Rank>& view, const Values& values) {
  std::size_t next = 0;
  for_each_element(view, [&](T& element) { element = static_cast<T>(values.at(next++)); });
}

template <class T, std::size_t Rank>
void fill(const kdispatch::View<T, Rank>& view, std::type_identity_t<T> value) {
  for_each_element(view, [&](T& element) { element = value; });
}

template <std::size_t Rank>
Extents<Rank> strides_for(Random& random, const Extents<Rank>& extents, Storage storage) {
  constexpr Index last = Index{Rank} - 1;
  std::array<std::size_t, Rank> innermost_first{};
  std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
  if constexpr (Rank > 1) {
    if (storage == Storage::Transposed) std::swap(innermost_first[0], innermost_first[1]);
  }
  for (Index axis = last; axis > 0 && storage == Storage::Permuted; --axis) {
    std::swap(innermost_first[axis], innermost_first[random.between(0, axis)]);
  }

  const bool has_gaps = storage != Storage::Dense && storage != Storage::Permuted;
  Extents<Rank> strides{};
  Index stride = storage == Storage::Strided ? random.between(2, 3) : 1;
  for (const std::size_t axis : innermost_first) {
    strides[axis] = stride;
    stride = stride * std::max<Index>(extents[axis], 1) + (has_gaps ? random.between(1, 5) : 0);
  }
  if (storage == Storage::Repeated) strides[random.between(0, last)] = 0;
  if (storage == Storage::Negative) {
    const Index reversed = random.between(1, (1 << Rank) - 1);
    for (Index axis = 0; axis <= last; ++axis)
      strides[axis] *= (reversed >> axis & 1) != 0 ? -1 : 1;
  }
  return strides;
}

template <class T, std::size_t Rank>
class Tensor {
 public:
  Tensor(Random& random, const Extents<Rank>& extents, Storage storage = Storage::Dense,
         Fill contents = Fill::Reals)
      : Tensor(random, extents, strides_for(random, extents, storage)) {
    if (contents == Fill::Poison) return;
    for_each_element(view_, [&](T& element) {
      element = contents == Fill::Reals ? static_cast<T>(random.real())
                                        : static_cast<T>(random.between(-3, 3));
    });
  }

  const kdispatch::View<T, Rank>& view() const { return view_; }
  kdispatch::View<const T, Rank> input() const { return view_; }
  Values values() const { return values_of(view_); }

  bool gaps_untouched() const {
    const auto bytes = memory_.bytes();
    std::vector<unsigned char> gaps(bytes.begin(), bytes.end());
    for_each_element(view_, [&](const T& element) {
      const Index at = reinterpret_cast<const unsigned char*>(&element) - bytes.data();
      std::memset(&gaps[at], poison, sizeof(T));
    });
    return gaps == std::vector<unsigned char>(gaps.size(), poison);
  }

 private:
  Tensor(Random& random, const Extents<Rank>& extents, const Extents<Rank>& strides)
      : memory_(span_of(extents, strides) * sizeof(T)) {
    const Index span = span_of(extents, strides);
    T* first = reinterpret_cast<T*>(memory_.bytes().data());
    if (!random.one_in(3)) first += memory_.bytes().size() / sizeof(T) - span;
    for (std::size_t axis = 0; axis < Rank && span > 0; ++axis) {
      first -= std::min<Index>(strides[axis], 0) * (extents[axis] - 1);
    }
    view_ = {first, extents, strides};
  }

  static Index span_of(const Extents<Rank>& extents, const Extents<Rank>& strides) {
    Index span = 1;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      if (extents[axis] == 0) return 0;
      span += (extents[axis] - 1) * std::abs(strides[axis]);
    }
    return span;
  }

  GuardedMemory memory_;
  kdispatch::View<T, Rank> view_;
};

}  // namespace support
