// A matmul whose operands have two batch axes, such as [batch, heads, m, k]. Where those are evenly
// spaced in every operand they merge into one. Otherwise the shorter of them becomes a loop over
// ordinary batched products.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/matmul/checks.hpp"
#include "kdispatch/detail/runtime/call.hpp"

namespace kdispatch::detail {

/// A view of rank 4, whose batch axes have been broadcast to those of C.
template <class T>
class TwoBatchAxes {
 public:
  template <std::size_t Rank>
  TwoBatchAxes(const char* name, const View<T, Rank>& given, const Indices<4>& c) {
    const View<T, 4> view = with_rank<4>(given);
    const Indices<4> extents{c[0], c[1], view.extents()[2], view.extents()[3]};
    view_ = {Unchecked{}, view.data(), extents,
             broadcast("matmul", name, given, extents).strides()};
  }

  bool can_merge() const {
    return std::min(view_.extent(0), view_.extent(1)) <= 1 ||
           view_.stride(0) == view_.extent(1) * view_.stride(1);
  }

  /// The batch at `index` of `axis`, or both axes merged if `axis` is negative.
  View<T, 3> batch(Index axis, Index index) const {
    if (axis >= 0) return view_.select(axis, index);
    const auto [outer, inner, rows, cols] = view_.extents();
    return {Unchecked{},
            view_.data(),
            {outer * inner, rows, cols},
            {view_.stride(inner > 1 ? 1 : 0), view_.stride(2), view_.stride(3)}};
  }

 private:
  View<T, 4> view_;
};

/// Checks m, n and k here, so that a message gives the extents that the caller passed.
template <std::size_t RankA, std::size_t RankB>
void check_matrices(const Indices<RankA>& a, const Indices<RankB>& b, const Indices<4>& c) {
  check_depths(a, b);
  const Indices<4> expected{c[0], c[1], a[RankA - 2], b[RankB - 1]};
  if (c != expected) fail("matmul: c has extents ", listed(c), ", expected ", listed(expected));
}

/// Calls `multiply(call, a, b, c)` with operands of rank 3. Packed weights are passed as they are.
template <class D, class A, std::size_t RankA, class Rhs, class T, class Multiply>
void for_each_batch(const Call<D>& call, const View<A, RankA>& a_view, const Rhs& b_given,
                    const View<T, 4>& c_view, const Multiply& multiply) {
  static_assert(RankA >= 2, "kdispatch: matmul takes matrices, or batches of them");
  check_writable("matmul", "c", c_view);
  check_apart("matmul", "c", c_view, "a", a_view);
  const Indices<4>& extents = c_view.extents();
  const TwoBatchAxes<A> a("a", a_view, extents);
  const TwoBatchAxes<T> c("c", c_view, extents);
  const auto run = [&](bool b_merges, const auto& batch_of_b) {
    const bool merges = b_merges && a.can_merge() && c.can_merge();
    const Index axis = merges ? -1 : extents[0] <= extents[1] ? 0 : 1;
    write_in_steps(call, merges ? 1 : extents[axis], [&](const Call<D>& step, Index index) {
      multiply(step, a.batch(axis, index), batch_of_b(axis, index), c.batch(axis, index));
    });
  };
  if constexpr (AnyView<Rhs>) {
    static_assert(Rhs::rank() >= 2, "kdispatch: matmul takes matrices, or batches of them");
    check_apart("matmul", "c", c_view, "b", b_given);
    check_matrices(a_view.extents(), b_given.extents(), extents);
    const TwoBatchAxes<typename Rhs::element_type> b("b", b_given, extents);
    run(b.can_merge(), [&](Index axis, Index index) { return b.batch(axis, index); });
  } else {
    run(true, [&](Index /*axis*/, Index /*index*/) -> const Rhs& { return b_given; });
  }
}

}  // namespace kdispatch::detail
