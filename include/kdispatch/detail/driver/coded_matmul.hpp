// Plans a checked matmul against weights of 16 bits or fewer, and cuts it into tasks.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kdispatch/detail/common/coded_matmul.hpp"
#include "kdispatch/detail/driver/coded_worker.hpp"
#include "kdispatch/detail/driver/matmul.hpp"

namespace kdispatch::detail {

template <class A, class B, class C>
const CodedKernels& kernels_for(const CodedProduct<A, B, C>& product, Feed feed, Isa isa) {
  using enum Coding;
  if constexpr (std::is_same_v<B, std::int8_t>) {
    const CodedKernels& any = coded_kernels<I8xI8>(isa);
    // Raw weights would need their columns' sums for a shifted A, which few rows do not repay.
    const bool may_pay = any.a_bytes > 1 && (product.packed != nullptr || product.m > tile_rows);
    return may_pay && has_seven_bits(product) ? coded_kernels<I7xI8>(isa) : any;
  } else if constexpr (std::is_same_v<B, float16>) {
    return coded_kernels<F32xF16>(isa);
  } else if constexpr (std::is_same_v<B, bfloat16>) {
    return Half<A> && feed != Feed::Streamed ? coded_kernels<Bf16xBf16>(isa)
                                             : coded_kernels<F32xBf16>(isa);
  } else if (product.type() == ElementType::Q8) {
    return product.quantizes_a ? coded_kernels<Q8xQ8>(isa) : coded_kernels<F32xQ8>(isa);
  } else {
    return product.quantizes_a ? coded_kernels<Q8xQ4>(isa) : coded_kernels<F32xQ4>(isa);
  }
}

/// What brings an integer A into the kernel's range. With 16 bits, that can be its whole zero
/// point.
template <class A, class B, class C>
int shift_for(const CodedProduct<A, B, C>& product, const CodedKernels& kernels, Isa isa) {
  if constexpr (std::is_integral_v<A>) {
    if (kernels.a_bytes > 1) return product.scaling.a_zero_point;
    if (std::is_unsigned_v<A>) return &kernels == &coded_kernels<Coding::I8xI8>(isa) ? 128 : 64;
  }
  return 0;
}

/// Scaled weights round differently from scaled sums, and the streaming kernels take their terms in
/// another order. So one chain rules out both.
template <class A, class B, class C>
Feed feed_for(const CodedProduct<A, B, C>& product, Path path) {
  if (product.packed != nullptr) {
    const bool expands = is_quantized(product.type()) && !product.quantizes_a &&
                         !product.one_chain && product.m > 12;
    return expands ? Feed::Expanded : Feed::Coded;
  }
  const bool in_lines =
      product.b.col == 1 ||
      (product.b.row == 1 && product.k >= 4 * std::min(product.m, most_stream_rows));
  return Half<B> && path == Path::Simd && in_lines && !product.one_chain ? Feed::Streamed
                                                                         : Feed::Encoded;
}

/// For `Path::Simd`, where B is read once.
template <class A, class B, class C>
CodedSteps streaming_steps(const CodedProduct<A, B, C>& product, Feed feed,
                           const CodedKernels& kernels, const Machine& machine) {
  const Index rows = std::min(product.m, most_stream_rows);
  const Index k = std::max<Index>(product.k, 1);
  const Index bits = feed == Feed::Expanded ? 32 : bits_of(product.type());
  const Index sums_in_l2 = machine.l2_bytes / 4 / Index{sizeof(float)} / rows;
  if (feed == Feed::Streamed) return {rows, sums_in_l2, k, feed};
  if (feed == Feed::Coded) {
    // Several rows of tiles need their columns to stay in L2, beside those that come next.
    return {rows, rows <= kernels.tile_rows ? sums_in_l2 / 4 : machine.l2_bytes / 8 * 8 / bits / k,
            k, feed};
  }
  // A copied block follows B's own order, and stays in L2.
  const Index elements = machine.l2_bytes / 4 * 8 / bits;
  const Index least_cols =
      feed == Feed::Expanded ? tile_width(machine.isa, product.type()) : spare_columns / 1;
  const Index depth =
      std::min(k, feed == Feed::Encoded && product.b.col == 1 ? 128 : elements / least_cols);
  return {rows, std::min(elements / depth, sums_in_l2), depth, feed};
}

template <class A, class B, class C>
[[gnu::noinline]] void matmul_coded(const CodedProduct<A, B, C>& product,
                                    const MatmulProblem& problem, const MatmulPlan& plan,
                                    const Machine& machine, Workers workers) {
  CodedLayout layout{product.type(), product.k, product.n};
  if (product.packed != nullptr && product.k > 0) layout = *product.packed;
  const Index width = tile_width(machine.isa, problem.type);

  const Feed feed = feed_for(product, plan.path);
  const CodedKernels& kernels = kernels_for(product, feed, machine.isa);
  Blocking blocking;
  CodedSteps steps{};
  if (plan.path == Path::Tiled) {
    blocking = blocking_for(plan.tile, problem, machine);
    // A sub-block's part of B must stay in L2 as floats too.
    const Index cols =
        feed == Feed::Expanded ? blocking.sub_cols * bits_of(problem.type) / 32 : blocking.sub_cols;
    steps = {std::min(blocking.sub_rows, product.m), cols, blocking.depth, feed};
  } else {
    // Columns are cut first, so that no two workers read the same part of B.
    const Index wanted = product.count >= 4 * Index{workers.count} ? 1 : workers.count;
    const Index across = std::min(wanted, ceil_div(product.n, width));
    blocking.cols = {product.n, round_up(ceil_div(product.n, across), width), width, across};
    blocking.rows = {product.m, round_up(ceil_div(product.m, wanted / across), tile_rows),
                     tile_rows, wanted};
    steps = streaming_steps(product, feed, kernels, machine);
  }
  steps.shift = shift_for(product, kernels, machine.isa);
  steps.rows = std::min(steps.rows, CodedStrip<A>::row_limit(kernels, layout));
  const Index site_cols = std::min(blocking.cols.step, product.n);
  const Index widest =
      std::max(std::min(steps.cols, max_panel_bytes / Index{sizeof(float)} / steps.rows), width);
  steps.cols = round_up(ceil_div(site_cols, ceil_div(site_cols, widest)), width);
  steps.depth = round_up(steps.depth, longest_run);

  const Index sites = blocking.sites();
  workers = workers.at_most(product.count * sites);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return CodedWorker<A, B, C>(carver, kernels, product, layout, steps, machine.isa);
  });
  workers.for_each(product.count * sites, [&](Index task, int worker) {
    const auto [rows, cols] = blocking.site(task % sites);
    if (!rows.empty() && !cols.empty()) scratch[worker].run(product[task / sites], rows, cols);
  });
}

template <class D, class A, class B, class C>
void run_matmul(const D& dispatcher, CodedProduct<A, B, C>& product) {
  const CallLog log;
  product.one_chain = dispatcher.config().reproducible;
  product.drop_unread_operands();
  product.merge_rows();
  const MatmulProblem problem{
      .m = product.m,
      .n = product.n,
      .k = product.k,
      .batch = product.count,
      .type = product.type(),
      .a = layout_of(product.a),
      .b = product.packed != nullptr ? Layout::Packed : layout_of(product.b),
      .shared_b = product.count > 1 && product.b_step == 0};
  const MatmulPlan plan = plan_here(dispatcher, problem);
  constexpr Reach reach = reach_of<D>(OpKind::Matmul, low_precision_paths);
  if (product.count > 0 && product.m > 0 && product.n > 0) {
    if constexpr (reach.simd || reach.tiled) {
      if (plan.path != Path::Common)
        matmul_coded(product, problem, plan, this_process().machine,
                     workers_for(dispatcher, plan.threads));
    }
    if constexpr (reach.common) {
      for (Index item = 0; item < product.count && plan.path == Path::Common; ++item)
        common::matmul(product[item]);
    }
  }
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
