// Loops over a contiguous row, a vector at a time, so that a kernel writes its body once for whole
// vectors and the edge.
#ifndef KDISPATCH_SPANS_INL
#define KDISPATCH_SPANS_INL

#include <array>
#include <bit>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/simd/half-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
struct WholeSpan {
  Index offset;
  static constexpr Index count = lanes<T>;

  template <bool SpareRegister = false, class B>
  HWY_INLINE Vec<T> load(const B* row) const {
    return load_as<SpareRegister>(Tag<T>(), row + offset);
  }
  template <class B>
  HWY_INLINE void store(Vec<T> vector, B* row) const {
    store_as(vector, Tag<T>(), row + offset);
  }
  HWY_INLINE Vec<T> padded(Vec<T> vector, T /*filler*/) const { return vector; }
};

template <class T>
struct EdgeSpan {
  Index offset;
  Index count;

  template <bool SpareRegister = false, class B>
  HWY_INLINE Vec<T> load(const B* row) const {
    return load_edge_as(Tag<T>(), row + offset, count);
  }
  template <class B>
  HWY_INLINE void store(Vec<T> vector, B* row) const {
    store_edge_as(vector, Tag<T>(), row + offset, count);
  }
  /// The first `count` lanes of a whole vector, in the order that an edge has them.
  HWY_INLINE Vec<T> front_of(Vec<T> whole) const {
    std::array<T, lanes<T>> elements;
    hn::StoreU(whole, Tag<T>(), elements.data());
    return load_edge(Tag<T>(), elements.data(), count);
  }
  /// For reductions: each element once, and `filler` in the other lanes.
  HWY_INLINE Vec<T> padded(Vec<T> vector, T filler) const {
    return hn::IfThenElse(edge_mask(Tag<T>(), count), vector, splat(filler));
  }
};

/// Independent chains of a reduction: enough to hide an addition's latency.
inline constexpr std::size_t chains = 4;

/// Calls `body(span, chain)` for each vector of a row.
template <class T, class Body>
HWY_INLINE void for_each_chained(Index count, const Body& body) {
  constexpr Index group = chains * lanes<T>;
  Index at = 0;
  for (; at + group <= count; at += group) {
    KDISPATCH_UNROLL
    for (std::size_t chain = 0; chain < chains; ++chain) {
      body(WholeSpan<T>{at + static_cast<Index>(chain) * lanes<T>}, chain);
    }
  }
  for (; at + lanes<T> <= count; at += lanes<T>) body(WholeSpan<T>{at}, std::size_t{0});
  if (at < count) body(EdgeSpan<T>{at, count - at}, std::size_t{1});
}

/// Calls `body(span)` for each vector of a row.
template <class T, class Body>
HWY_INLINE void for_each_span(Index count, const Body& body) {
  Index at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) body(WholeSpan<T>{at});
  if (at < count) body(EdgeSpan<T>{at, count - at});
}

template <class T, class Function>
HWY_INLINE void map_row(const T* x, T* y, Index count, const Function& function) {
  for_each_span<T>(count,
                   [&](auto span) KDISPATCH_LAMBDA { span.store(function(span.load(x)), y); });
}

/// As integers, magnitudes keep their order, and NaN comes last.
template <class V>
HWY_INLINE auto magnitude_bits(V x) {
  return cast_to<hwy::MakeSigned<hn::TFromV<V>>>(hn::Abs(x));
}

/// At least `floor`. It is not finite if any element is not.
template <class T>
HWY_INLINE T largest_magnitude(const T* row, Index count, T floor) {
  auto sizes = magnitude_bits(splat(floor));
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    sizes = hn::Max(sizes, magnitude_bits(span.load(row)));
  });
  return std::bit_cast<T>(max_of(sizes));
}

template <class T>
struct Chains {
  HWY_INLINE explicit Chains(T start) {
    KDISPATCH_UNROLL
    for (std::size_t chain = 0; chain < chains; ++chain) parts[chain] = splat(start);
  }

  HWY_INLINE Vec<T>& operator[](std::size_t chain) { return parts[chain]; }
  HWY_INLINE Vec<T> sum() const {
    return hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3]));
  }
  HWY_INLINE Vec<T> min() const {
    return hn::Min(hn::Min(parts[0], parts[1]), hn::Min(parts[2], parts[3]));
  }
  HWY_INLINE Vec<T> max() const {
    return hn::Max(hn::Max(parts[0], parts[1]), hn::Max(parts[2], parts[3]));
  }

  Registers<Vec<T>, chains> parts;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
