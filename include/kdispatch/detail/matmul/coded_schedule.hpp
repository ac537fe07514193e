// Turns the plan of a matmul against weights of 16 bits or fewer into a kernel and its blocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kdispatch/detail/matmul/coded_strip.hpp"
#include "kdispatch/detail/matmul/streamed.hpp"
#include "kdispatch/plan/matmul_plan.hpp"

namespace kdispatch::detail {

/// How the kernel meets B.
enum class Feed : std::uint8_t {
  Coded,     ///< packed or quantized weights, where they lie
  Expanded,  ///< quantized weights, decoded to floats a block at a time
  Encoded,   ///< raw weights, coded a block at a time
  Streamed,  ///< raw 16-bit weights, where they lie
};

struct CodedSchedule {
  CodedLayout layout;
  Feed feed;
  const CodedKernels& kernels;
  int shift;  ///< what is taken off an integer A
  Blocking blocking{};
  /// A worker's blocks. They are whole panels wide, and whole runs deep.
  Index rows = 0;
  Index cols = 0;
  Index depth = 0;
  bool splits_depth = false;  ///< whether the workers share the rows of B instead of the sites
};

/// Whether uint8 elements are all below 128, or int8 ones all from -64 to 63. Strided or very
/// short rows are not looked at.
template <class A, class B, class C>
bool has_seven_bits(const CodedProduct<A, B, C>& product) {
  constexpr Index word = sizeof(std::uint64_t);
  if (product.a.col != 1 || product.k < word) return false;
  for (Index row = 0; row < product.count * product.m; ++row) {
    const A* const from = &product[row / product.m].a(row % product.m, 0);
    std::uint64_t seen = 0;
    for (Index at = 0; at < product.k; at += word) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, from + std::min(at, product.k - word), word);
      seen |= std::is_signed_v<A> ? bits ^ (bits << 1) : bits;
    }
    if ((seen & 0x8080808080808080) != 0) return false;
  }
  return true;
}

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
                         !product.fixed_order && product.m > 2 * tile_rows;
    return expands ? Feed::Expanded : Feed::Coded;
  }
  const bool in_lines =
      product.b.col == 1 ||
      (product.b.row == 1 && product.k >= 4 * std::min(product.m, most_stream_rows));
  return Half<B> && path == Path::Simd && in_lines && !product.fixed_order ? Feed::Streamed
                                                                           : Feed::Encoded;
}

/// For `Path::Simd`, where B is read once.
template <class A, class B, class C>
void stream_blocks(const CodedProduct<A, B, C>& product, const Machine& machine, int workers,
                   CodedSchedule& schedule) {
  // Columns are cut first, so that no two workers read the same part of B.
  const Index width = tile_width(machine.isa, product.type());
  const Index wanted = product.count >= 4 * Index{workers} ? 1 : workers;
  const Index across = std::min(wanted, ceil_div(product.n, width));
  schedule.blocking.cols = {product.n, round_up(ceil_div(product.n, across), width), width, across};
  schedule.blocking.rows = {product.m, round_up(ceil_div(product.m, wanted / across), tile_rows),
                            tile_rows, wanted};

  schedule.rows = std::min(product.m, most_stream_rows);
  schedule.depth = std::max<Index>(product.k, 1);
  const Index room = machine.l2_bytes / 4;  // for the sums, and as much for a block of B
  const Index elements =
      8 * room / (schedule.feed == Feed::Expanded ? 32 : bits_of(product.type()));
  schedule.cols = room / Index{sizeof(float)} / schedule.rows;
  switch (schedule.feed) {
    case Feed::Streamed: return;
    case Feed::Coded:
      // Several rows of tiles need their columns to stay in L2, beside those that come next.
      schedule.cols = schedule.rows <= schedule.kernels.rows_in_tile
                          ? schedule.cols / 4
                          : elements / 2 / schedule.depth;
      return;
    case Feed::Expanded: schedule.depth = std::min(schedule.depth, elements / width); break;
    case Feed::Encoded:  // in B's own order
      schedule.depth =
          std::min(schedule.depth, product.b.col == 1 ? 128 : elements / spare_columns);
  }
  schedule.cols = std::min(schedule.cols, elements / schedule.depth);
}

template <class A, class B, class C>
CodedSchedule schedule_for(const CodedProduct<A, B, C>& product, const MatmulProblem& problem,
                           const MatmulPlan& plan, const Machine& machine) {
  CodedLayout layout{product.type(), product.k, product.n};
  if (product.packed != nullptr && product.k > 0) layout = *product.packed;
  const Feed feed = feed_for(product, plan.path);
  const CodedKernels& kernels = kernels_for(product, feed, machine.isa);
  CodedSchedule schedule{layout, feed, kernels, shift_for(product, kernels, machine.isa)};
  if (plan.path == Path::Tiled) {
    schedule.blocking = blocking_for(plan.tile, problem, machine);
    schedule.rows = std::min(schedule.blocking.sub_rows, product.m);
    // A sub-block's part of B must stay in L2 as floats too.
    schedule.cols =
        schedule.blocking.sub_cols / (feed == Feed::Expanded ? 32 / bits_of(layout.type) : 1);
    schedule.depth = schedule.blocking.depth;
  } else {
    stream_blocks(product, machine, plan.threads, schedule);
  }
  constexpr Index most_rows = 96 * tile_rows;  // each has sums, spare ones and summaries to hold
  schedule.rows = std::min({schedule.rows, most_rows, CodedStrip<A>::row_limit(kernels, layout)});
  const Index width = tile_width(machine.isa, layout.type);
  const Index site_cols = std::min(schedule.blocking.cols.step, product.n);
  const Index widest =
      std::min(schedule.cols, max_panel_bytes / Index{sizeof(float)} / schedule.rows);
  schedule.cols =
      round_up(ceil_div(site_cols, ceil_div(site_cols, std::max(widest, width))), width);
  schedule.depth = round_up(schedule.depth, longest_run);
  if (feed == Feed::Streamed && product.b.row != 1 && product.count == 1 &&
      schedule.rows == product.m &&
      gains_by_splitting_depth(product.m, product.n, product.k, plan.threads)) {
    schedule.splits_depth = true;
    schedule.cols = round_up(product.n, width);
  }
  return schedule;
}

}  // namespace kdispatch::detail
