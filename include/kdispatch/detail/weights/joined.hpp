// What `Weights` holds: matrices of any formats, side by side.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "kdispatch/base/access.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/weights/columns.hpp"

namespace kdispatch::detail {

/// A multiple of every panel's width.
inline constexpr Index slice_step = 64;

struct WeightsPart : PackedMatrix {
  Index first = 0;  ///< among the outputs of the whole
  /// The memory that it keeps alive.
  const std::byte* kept = data.get();
  Index kept_bytes = bytes();
};

struct JoinedWeights {
  JoinedWeights() = default;
  explicit JoinedWeights(const PackedMatrix& matrix) : k(matrix.k) { append({matrix}); }

  Indices<2> extents() const { return {k, n}; }

  void append(WeightsPart part) {
    if (part.n == 0) return;
    part.floats = nullptr;  // `Weights` always multiply the codes
    part.first = std::exchange(n, n + part.n);
    parts.push_back(std::move(part));
  }

  /// It sorts, since saved weights may have millions of parts.
  Index memory_bytes() const {
    std::vector<const WeightsPart*> sorted(parts.size());
    for (std::size_t place = 0; place < parts.size(); ++place) sorted[place] = &parts[place];
    std::sort(sorted.begin(), sorted.end(), [](const WeightsPart* one, const WeightsPart* other) {
      return reinterpret_cast<std::uintptr_t>(one->kept) <
             reinterpret_cast<std::uintptr_t>(other->kept);
    });
    Index total = 0;
    for (std::size_t place = 0; place < sorted.size(); ++place) {
      if (place == 0 || sorted[place]->kept != sorted[place - 1]->kept)
        total += sorted[place]->kept_bytes;
    }
    return total;
  }

  Index k = 0;
  Index n = 0;
  std::vector<WeightsPart> parts;  ///< none is without outputs
};

/// Calls `body(std::type_identity<B>)` with the element of a part of that type.
template <class Body>
auto with_element(ElementType type, const Body& body) {
  if (type == ElementType::Q16) return body(std::type_identity<Q16Code>{});
  if (is_gguf(type)) return body(std::type_identity<GgufByte>{});
  if (is_quantized(type)) return body(std::type_identity<std::byte>{});
  if (type == ElementType::BF16) return body(std::type_identity<bfloat16>{});
  if (type == ElementType::F16) return body(std::type_identity<float16>{});
  return body(std::type_identity<float>{});
}

template <class Weights>
JoinedWeights join(std::span<const Weights> all) {
  JoinedWeights whole;
  for (std::size_t place = 0; place < all.size(); ++place) {
    const JoinedWeights& more = Access::contents(all[place]);
    if (place == 0) whole.k = more.k;
    if (more.k != whole.k) {
      fail("join_outputs: weights ", place, " have ", more.k, " inputs, expected the first's ",
           whole.k);
    }
    if (more.n > max_index / 2 - whole.n) fail("join_outputs: there are too many outputs");
    for (const WeightsPart& part : more.parts) whole.append(part);
  }
  return whole;
}

inline JoinedWeights slice_of(const JoinedWeights& whole, Index first, Index count) {
  if (first < 0 || count < 0 || first > whole.n || count > whole.n - first) {
    fail("slice_outputs: first ", first, " and count ", count, " do not fit ", whole.n, " outputs");
  }
  JoinedWeights slice;
  slice.k = whole.k;
  for (WeightsPart part : whole.parts) {
    const auto within = [&](Index cut) {
      const Index place = std::clamp<Index>(cut - part.first, 0, part.n);
      if (place < part.n && place % slice_step != 0) {
        fail("slice_outputs: a cut at output ", cut, " is ", place,
             " outputs into its weights, expected a multiple of ", slice_step);
      }
      return place;
    };
    const Index begin = within(first);
    part.n = within(first + count) - begin;
    part.data = {part.data, part.data.get() + begin / part.width * part.panel_stride};
    slice.append(part);
  }
  return slice;
}

}  // namespace kdispatch::detail
