// From matmul's views to a checked Batch.
#pragma once

#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/matmul/product.hpp"

namespace kdispatch::detail {

/// The last two axes. A stride along an extent of 1 means nothing, so it becomes the simplest.
template <class T, std::size_t Rank>
Matrix<T> matrix_of(const View<T, Rank>& view) {
  const auto stride = [&](std::size_t axis) {
    return view.extents()[axis] > 1 ? view.strides()[axis] : 1;
  };
  return {view.data(), stride(Rank - 2), stride(Rank - 1)};
}

template <class T, std::size_t Rank>
Index batch_step(const View<T, Rank>& view) {
  return Rank == 3 && view.extents()[0] > 1 ? view.strides()[0] : 0;
}

template <std::size_t... Ranks>
inline constexpr bool is_matmul_rank = ((Ranks == 2 || Ranks == 3) && ...);

template <std::size_t Rank>
constexpr Index batch_extent(const Indices<Rank>& extents) {
  return Rank == 3 ? extents[0] : 1;
}

template <std::size_t RankA, std::size_t RankB, std::size_t RankC>
void check_matmul_extents(const Indices<RankA>& a, const Indices<RankB>& b,
                          const Indices<RankC>& c) {
  static_assert(is_matmul_rank<RankA, RankB, RankC>,
                "kdispatch: matmul takes matrices, or batches of them of rank 3");
  if (a[RankA - 1] != b[RankB - 2]) {
    fail("matmul: a has extents ", listed(a), " and b ", listed(b), ": b has ", b[RankB - 2],
         " rows, expected ", a[RankA - 1]);
  }
  const Index a_batch = batch_extent(a);
  const Index b_batch = batch_extent(b);
  if (a_batch != b_batch && a_batch != 1 && b_batch != 1) {
    fail("matmul: b has a batch of ", b_batch, ", expected a's ", a_batch, " or 1");
  }
  const Index batch = a_batch == 1 ? b_batch : a_batch;
  const Index c_batch = batch_extent(c);
  const Indices<2> expected{a[RankA - 2], b[RankB - 1]};
  if (c[RankC - 2] != expected[0] || c[RankC - 1] != expected[1] ||
      (batch != 1 && c_batch != batch)) {
    if (RankC == 2 && batch == 1) {
      fail("matmul: c has extents ", listed(c), ", expected ", listed(expected));
    }
    fail("matmul: c has extents ", listed(c), ", expected ",
         listed<3>({batch, expected[0], expected[1]}));
  }
}

template <class T, std::size_t Rank, class Options>
Epilogue<T> checked_epilogue(const View<T, Rank>& c, const Options& options) {
  check_activation("matmul", options.activation);
  Epilogue<T> epilogue{options.alpha, options.beta, matrix_of(c), {}, options.activation};
  if (options.bias) {
    const Index n = c.extents()[Rank - 1];
    check_extents("matmul", "bias", *options.bias, {n});
    check_apart("matmul", "c", c, "bias", *options.bias);
    epilogue.bias = {options.bias->data(), 0, n > 1 ? options.bias->strides()[0] : 1};
  }
  return epilogue;
}

/// The part of the checks and of the batch that does not depend on whether B is packed.
template <class A, std::size_t RankA, std::size_t RankB, class T, std::size_t RankC, class Options>
Batch<T> checked_batch(const View<A, RankA>& a, const Indices<RankB>& b_extents,
                       const View<T, RankC>& c, const Options& options) {
  check_matmul_extents(a.extents(), b_extents, c.extents());
  check_writable("matmul", "c", c);
  check_apart("matmul", "c", c, "a", a);
  return {.first = {.m = c.extents()[RankC - 2],
                    .n = c.extents()[RankC - 1],
                    .k = a.extents()[RankA - 1],
                    .a = matrix_of(a),
                    .c = matrix_of(c),
                    .epilogue = checked_epilogue(c, options)},
          .count = batch_extent(c.extents()),
          .a_step = batch_step(a),
          .c_step = batch_step(c),
          .residual_step = batch_step(c)};
}

}  // namespace kdispatch::detail
