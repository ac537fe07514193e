// Edge vectors hold the 1 to `lanes` elements at the end of a row, and touch no memory past them.
// Which lane holds which element depends only on `count`; some lanes repeat an element or hold 0,
// and `edge_mask` picks each element once.
#ifndef KDISPATCH_EDGE_INL
#define KDISPATCH_EDGE_INL

#include <bit>

#include "kdispatch/detail/simd/instructions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT

template <class D>
HWY_INLINE hn::Mask<D> edge_mask(D d, Index count) {
  return hn::FirstN(d, static_cast<std::size_t>(count));
}

template <class D>
HWY_INLINE hn::Vec<D> load_edge(D d, const hn::TFromD<D>* from, Index count) {
  return hn::MaskedLoad(edge_mask(d, count), d, from);
}

template <class D>
HWY_INLINE void store_edge(hn::Vec<D> vector, D /*d*/, hn::TFromD<D>* to, Index count) {
  store_first(vector, to, count);
}

#else
// Without AVX-512 a masked load may fault and a masked store may race. So an edge is two
// overlapping halves: its first elements and its last.

template <class D>
HWY_INLINE hn::Mask<D> edge_mask(D d, Index count) {
  const auto size = static_cast<std::size_t>(count);
  const std::size_t half = std::bit_floor(size);
  if (half == size) return hn::FirstN(d, size);
  const auto unrepeated = hn::AndNot(hn::FirstN(d, 3 * half - size), hn::FirstN(d, 2 * half));
  return hn::Or(hn::FirstN(d, half), unrepeated);
}

template <class D>
HWY_INLINE hn::Vec<D> load_edge(D d, const hn::TFromD<D>* from, [[maybe_unused]] Index count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr Index half = lanes_in<D> / 2; half > 0) {
    const hn::Half<D> dh;
    if (count <= half) return hn::ZeroExtendVector(d, load_edge(dh, from, count));
    if (half > 1 && HWY_UNLIKELY(count < 2 * half)) {
      return hn::Combine(d, hn::LoadU(dh, from + (count - half)), hn::LoadU(dh, from));
    }
  }
#endif
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE void store_edge(hn::Vec<D> vector, D d, hn::TFromD<D>* to,
                           [[maybe_unused]] Index count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr Index half = lanes_in<D> / 2; half > 0) {
    const hn::Half<D> dh;
    if (count <= half) return store_edge(hn::LowerHalf(dh, vector), dh, to, count);
    if (half > 1 && count < 2 * half) {
      hn::StoreU(hn::LowerHalf(dh, vector), dh, to);
      return hn::StoreU(hn::UpperHalf(dh, vector), dh, to + (count - half));
    }
  }
#endif
  hn::StoreU(vector, d, to);
}

#endif

/// The first `count` elements in their order, which an edge does not keep, and then zeros.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, Index count) {
#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
  return load_edge(d, from, count);
#else
  hn::TFromD<D> items[lanes_in<D>]{};
  KDISPATCH_UNROLL
  for (Index i = 0; i < lanes_in<D>; ++i) {
    if (i < count) items[i] = from[i];
  }
  return hn::LoadU(d, items);
#endif
}

/// A vector of as many as `count` elements, and then zeros.
template <class T>
HWY_INLINE Vec<T> load_padded(const T* from, Index count) {
  if (count >= lanes<T>) return hn::LoadU(Tag<T>(), from);
  return count > 0 ? load_first(Tag<T>(), from, count) : splat<T>(0);
}

/// Calls `loop(count)`. Where `load_edge` branches, each of its usual ways gets a copy of the loop.
template <class D, class Loop>
HWY_INLINE void for_kind_of_edge(D /*d*/, Index count, const Loop& loop) {
  if constexpr (constexpr Index half = lanes_in<D> / 2; target_isa != Isa::Avx512 && !is_fallback) {
    if (count >= 2 * half) return loop(2 * half);
    if (count == half) return loop(half);
    if (half > 2 && count > half) return loop(count);  // this copy knows the range
  }
  loop(count);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
