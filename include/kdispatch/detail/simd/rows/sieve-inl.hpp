// Finds the candidates for top_k.
#ifndef KDISPATCH_SIEVE_INL
#define KDISPATCH_SIEVE_INL

#include <bit>

#include "kdispatch/detail/simd/rows/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Each lane of each piece of the row has a largest score. With k lanes or more in all, the least
/// of those is a bar that k scores reach. A NaN may hide its lane's largest, but then ranks above
/// it.
template <class T>
HWY_INLINE T bar_for(const T* x, Index count, Index k) {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const Index pieces = ceil_div(k, lanes<T>);
  const Index piece = round_down(count / pieces, lanes<T>);
  if (piece == 0) return -infinity;
  Vec<T> least = splat(infinity);
  for (Index first = 0; first < pieces * piece; first += piece) {
    Chains<T> largest(-infinity);
    for_each_chained<T>(piece, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
      largest[chain] = hn::Max(span.load(x + first), largest[chain]);
    });
    least = hn::IfThenElse(hn::Lt(largest.max(), least), largest.max(), least);
  }
  return -max_of(hn::Neg(least));
}

template <class T>
Index sift_row(const T* x, Index count, Index k, Candidate<T>* kept) {
  const T bar = bar_for(x, count, k);
  Index found = 0;
  Index at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) {
    const auto passes = hn::Not(hn::Lt(hn::LoadU(Tag<T>(), x + at), splat(bar)));
    std::array<std::uint8_t, 8> bytes{};
    hn::StoreMaskBits(Tag<T>(), passes, bytes.data());
    for (unsigned bits = bytes[0] | bytes[1] << 8U; bits != 0; bits &= bits - 1) {
      const Index place = at + std::countr_zero(bits);
      kept[found++] = {x[place], place};
    }
  }
  for (; at < count; ++at) {
    if (!(x[at] < bar)) kept[found++] = {x[at], at};
  }
  return found;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
