// The kernels of `top_k`, which discard most of a row at the speed of a vector comparison. One
// finds a threshold that at least k scores reach, and the other lists the scores that reach it.
// rows/top_k.hpp sorts those.
#ifndef KDISPATCH_SIEVE_INL
#define KDISPATCH_SIEVE_INL

#include <bit>
#include <cassert>

#include "kdispatch/detail/simd/rows/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Divides the row round-robin into at least k groups, and returns the smallest of the groups'
/// maxima. Each group has a score that reaches this value, so at least k scores do.
///
/// Every group samples the whole row, so the threshold is as tight for sorted scores as for random
/// ones. The assignment shifts by one every `rounds_at_once` rounds, so that a periodic mask of
/// -inf cannot cover a whole group. A NaN may hide its group's maximum, but then ranks above it.
template <class T>
T find_threshold(const T* x, Index count, Index k, T* maxima) {
  assert(k > 0 && k <= count);
  constexpr T infinity = std::numeric_limits<T>::infinity();
  constexpr Index rounds_at_once = 16;
  const Tag<T> d;
  const Index groups = round_up(k, lanes<T>);
  const Index rounds = count / groups;
  if (rounds == 0) return -infinity;
  Vec<T> least = splat(infinity);
  for (Index first = 0; first < rounds; first += rounds_at_once) {
    const Index end = std::min(first + rounds_at_once, rounds);
    if (first > 0) maxima[groups] = maxima[0];
    for (Index group = 0; group < groups; group += lanes<T>) {
      const auto load = [&](Index round)
                            KDISPATCH_LAMBDA { return hn::LoadU(d, x + round * groups + group); };
      Vec<T> largest = load(end - 1);
      for (Index round = first; round + 1 < end; round += 2)
        largest = hn::Max(hn::Max(load(round), load(round + 1)), largest);
      if (first > 0) largest = hn::Max(largest, hn::LoadU(d, maxima + group + 1));
      hn::StoreU(largest, d, maxima + group);
      if (end == rounds) least = hn::IfThenElse(hn::Lt(largest, least), largest, least);
    }
  }
  return -max_of(hn::Neg(least));
}

template <bool KeepsTies, class T>
HWY_INLINE void sift_with(const T* x, Index count, SieveState<T>& state_arg) {
  const Tag<T> d;
  SieveState<T> state = state_arg;
  const Vec<T> threshold = splat(state.threshold);
  for (; state.at + lanes<T> <= count && state.found < state.capacity; state.at += lanes<T>) {
    const auto failing = [&](Index at) KDISPATCH_LAMBDA {
      return KeepsTies ? hn::Lt(hn::LoadU(d, x + at), threshold)
                       : hn::Le(hn::LoadU(d, x + at), threshold);
    };
    while (state.at + 2 * lanes<T> <= count && hn::AllTrue(d, failing(state.at)))
      state.at += lanes<T>;
    std::array<std::uint8_t, 8> bytes{};
    hn::StoreMaskBits(d, hn::Not(failing(state.at)), bytes.data());
    for (unsigned bits = bytes[0] | bytes[1] << 8U; bits != 0; bits &= bits - 1) {
      const Index index = state.at + std::countr_zero(bits);
      state.kept[state.found++] = {x[index], index};
    }
  }
  for (; state.at < count && state.found < state.capacity; ++state.at) {
    if (!(x[state.at] < state.threshold)) state.kept[state.found++] = {x[state.at], state.at};
  }
  state_arg = state;
}

template <class T>
void sift_row(const T* x, Index count, SieveState<T>& state) {
  assert(state.at <= count && state.found <= state.capacity);
  state.keeps_ties ? sift_with<true>(x, count, state) : sift_with<false>(x, count, state);
}

template <class T>
inline constexpr SieveKernels<T> sieve_table{find_threshold<T>, sift_row<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
