// Detects strided views that share memory, so that a call can refuse an output that overlaps an
// input or itself. Interleaved views may have overlapping address ranges and still be disjoint, so
// the exact test solves a bounded linear equation in integers. That is NP-hard in general, so the
// search has a budget, and views that exhaust it count as disjoint.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>

#include "kdispatch/base/shape.hpp"

namespace kdispatch::detail {

/// Searches for whole numbers x[i] in [0, bound[i]] with sum(step[i] * x[i]) == target.
class OffsetEquation {
 public:
  void add(Index step, Index bound) {
    if (step == 0 || bound == 0) return;
    std::size_t at = 0;
    while (at < count_ && terms_[at].step > step) ++at;
    if (at < count_ && terms_[at].step == step) {
      terms_[at].bound += bound;
    } else if (count_ < terms_.size()) {  // a dropped term can only hide a solution
      for (std::size_t moved = count_++; moved > at; --moved) terms_[moved] = terms_[moved - 1];
      terms_[at] = {step, bound};
    }
  }

  bool solvable(Index target) { return search(0, target); }

 private:
  struct Term {
    Index step;
    Index bound;
  };

  // NOLINTNEXTLINE(misc-no-recursion): a level for each term
  [[gnu::noinline]] bool search(std::size_t at, Index target) {
    if (at == count_ || target < 0) return target == 0;
    const auto [step, bound] = terms_[at];
    Index rest = 0;
    Index divisor = step;
    for (std::size_t later = at + 1; later < count_; ++later) {
      rest += terms_[later].step * terms_[later].bound;
      divisor = std::gcd(divisor, terms_[later].step);
    }
    if (target % divisor != 0) return false;
    const Index least = target > rest ? ceil_div(target - rest, step) : 0;
    for (Index x = std::min(bound, target / step); x >= least && budget_-- > 0; --x) {
      if (search(at + 1, target - x * step)) return true;
    }
    return false;
  }

  std::array<Term, 16> terms_{};  // by falling step
  std::size_t count_ = 0;
  int budget_ = 4096;
};

/// A view with no empty axis, without its type.
struct Footprint {
  std::span<const Index> extents;
  std::span<const Index> strides;
  Index element_bytes;
  Range bytes;
};

template <class T, std::size_t Rank>
Range byte_range(const View<T, Rank>& view) {
  const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(view.data()));
  const Range offsets = offset_range(view.extents(), view.strides());
  return {address + offsets.begin * Index{sizeof(T)}, address + offsets.end * Index{sizeof(T)}};
}

[[gnu::noinline]] inline bool footprints_meet(const Footprint& a, const Footprint& b) {
  // Count up from a's lowest byte and down from b's highest, so that every term is positive.
  OffsetEquation equation;
  for (const Footprint* side : {&a, &b}) {
    equation.add(1, side->element_bytes - 1);
    for (std::size_t axis = 0; axis < side->extents.size(); ++axis) {
      if (side->extents[axis] == 1) continue;
      equation.add(magnitude(side->strides[axis]) * side->element_bytes, side->extents[axis] - 1);
    }
  }
  return equation.solvable(b.bytes.end - 1 - a.bytes.begin);
}

[[gnu::noinline]] inline bool repeats_an_element(std::span<const Index> extents,
                                                 std::span<const Index> strides) {
  // Two indices first differ on `lead`, by at least 1, and by any amount either way after it.
  for (std::size_t lead = 0; lead < extents.size(); ++lead) {
    if (extents[lead] == 1) continue;
    OffsetEquation equation;
    equation.add(magnitude(strides[lead]), extents[lead] - 2);
    Index target = -magnitude(strides[lead]);
    for (std::size_t axis = lead + 1; axis < extents.size(); ++axis) {
      if (extents[axis] == 1) continue;
      equation.add(magnitude(strides[axis]), 2 * (extents[axis] - 1));
      target += magnitude(strides[axis]) * (extents[axis] - 1);
    }
    if (equation.solvable(target)) return true;
  }
  return false;
}

template <class A, std::size_t RankA, class B, std::size_t RankB>
bool overlap(const View<A, RankA>& a, const View<B, RankB>& b) {
  if (a.empty() || b.empty()) return false;
  const Range a_bytes = byte_range(a);
  const Range b_bytes = byte_range(b);
  if (a_bytes.end <= b_bytes.begin || b_bytes.end <= a_bytes.begin) return false;
  return footprints_meet({a.extents(), a.strides(), sizeof(A), a_bytes},
                         {b.extents(), b.strides(), sizeof(B), b_bytes});
}

template <class T, std::size_t Rank>
bool overlaps_itself(const View<T, Rank>& view) {
  if (view.empty()) return false;
  Index inner_span = 1;
  bool nested = true;  // each axis steps over all those after it: the usual case
  for (std::size_t axis = Rank; axis-- > 0;) {
    nested &= view.extents()[axis] == 1 || view.strides()[axis] >= inner_span;
    inner_span += (view.extents()[axis] - 1) * view.strides()[axis];
  }
  return !nested && repeats_an_element(view.extents(), view.strides());
}

/// Whether both views name the same elements in the same order.
template <class A, class B, std::size_t Rank>
bool coincide(const View<A, Rank>& a, const View<B, Rank>& b) {
  bool same = static_cast<const void*>(a.data()) == b.data() && a.extents() == b.extents();
  for (std::size_t axis = 0; axis < Rank; ++axis) {
    same &= a.extents()[axis] == 1 || a.strides()[axis] == b.strides()[axis];
  }
  return same;
}

}  // namespace kdispatch::detail
