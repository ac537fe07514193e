// What the drivers do for weights of type float or double: pack either side where the plan says so,
// and call the float tile with what it should prefetch. That tile has an epilogue of its own, so it
// writes straight to C unless C is strided.
#pragma once

#include <cstddef>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/matmul/worker.hpp"

namespace kdispatch::detail {

template <class T>
class RealSteps {
 public:
  using Sum = T;
  using Kernels = MatmulKernels<T>;
  /// True if rows of A are prepared for all of K at once.
  static constexpr bool whole_rows = false;

  RealSteps(Carver& /*carver*/, const Product<T>& whole, const MatmulSchedule& schedule,
            const Kernels& kernels)
      : whole_(whole),
        schedule_(schedule),
        kernels_(kernels),
        a_row_(padded_stride<T>(schedule.kc)) {}

  Index depth() const { return whole_.k; }

  Index lhs_bytes() const {
    return schedule_.packs_a ? std::min(schedule_.mc, whole_.m) * a_row_ * Index{sizeof(T)} : 0;
  }

  Index rhs_bytes() const {
    const Index cols = std::min(schedule_.panel_cols, whole_.n + kernels_.panel_width);
    return schedule_.reserves_b ? cols * schedule_.kc * Index{sizeof(T)} : 0;
  }

  Matrix<T> packed_a(std::byte* buffer) const { return {reinterpret_cast<T*>(buffer), a_row_, 1}; }

  void pack_a(const PackJob& job, std::byte* to) const {
    for_each_range(job.rows, whole_.a_rows != nullptr ? 1 : job.rows.size(), [&](Range rows) {
      if (rows.end < job.rows.end && whole_.a.col == 1)  // gathered rows lie far apart
        prefetch_run(block_of(whole_.a, job.source, whole_.row_of_a(rows.end), job.cols.begin).data,
                     job.cols.size());
      kernels_.copy(block_of(whole_.a, job.source, whole_.row_of_a(rows.begin), job.cols.begin),
                    packed_a(to).from(rows.begin - job.rows.begin, 0), rows.size(),
                    job.cols.size());
    });
  }

  void pack_b(const PackJob& job, std::byte* to) const {
    kernels_.pack(block_of(whole_.b, job.source, job.rows.begin, job.cols.begin), job.rows.size(),
                  job.cols.size(), reinterpret_cast<T*>(to),
                  job.rows.size() * kernels_.panel_width);
  }

  /// Those rows and columns over `ks`, with both operands where they lie.
  static Block<T> block(const Product<T>& product, Index width, Range rows, Range cols, Range ks) {
    return {rows.size(),
            cols.size(),
            ks.size(),
            product.a.template as<T>().from(rows.begin, ks.begin),
            {product.b_from(ks.begin, cols.begin).template as<T>().data, product.b.row,
             product.b_panel != 0 ? product.b_panel : width},
            product.c.from(rows.begin, cols.begin),
            product.epilogue.from(rows.begin, cols.begin)};
  }

  void multiply(const Product<T>& product, const Step<T>& step) const {
    const Index width = kernels_.panel_width;
    const Range ks = step.ks;
    Block<T> part = block(product, width, step.rows, step.cols, ks);
    if (schedule_.packs_a) part.a = packed_a(step.a);
    if (schedule_.packs_b) {
      part.b = {
          reinterpret_cast<const T*>(step.b) + (step.cols.begin - step.panel.begin) * ks.size(),
          width, ks.size() * width};
    }
    const Destination<T> to = destination_of(product, schedule_, step);
    part.c = to.c;
    part.epilogue = to.epilogue;
    part.continues = to.continues;

    part.next.rows_of_a = schedule_.prefetches_a && step.cols.begin == step.panel.begin;
    // The last rows of A prefetch the next panel, if that will stay in L2 until it is needed. It
    // may be the next task's, which this thread is likely to take.
    const bool last = ks.end == product.k;
    if (schedule_.prefetches_b && step.last_rows && step.cols == step.panel &&
        (!last || step.cols.end + part.cols <= product.n)) {
      const Range next = Range{0, product.k}.from(last ? 0 : ks.end, schedule_.kc);
      part.next = {
          product.b_from(next.begin, last ? step.cols.end : step.cols.begin).template as<T>().data,
          next.size() * product.b.row / part.rows, false, schedule_.streams};
    }
    if (schedule_.streams > 1 && !schedule_.prefetches_b)
      part.apart = stream_distance(std::max<Index>(part.depth, 1), schedule_.streams);
    part.next.distance = schedule_.distance;
    kernels_.multiply(part);
  }

  bool correct(const Product<T>& /*product*/, const Step<T>& /*staged*/) const { return false; }

 private:
  static Matrix<const T> block_of(AnyMatrix operand, const std::byte* source, Index row,
                                  Index col) {
    operand.data = source;
    return operand.as<T>().from(row, col);
  }

  const Product<T>& whole_;
  const MatmulSchedule& schedule_;
  const Kernels& kernels_;
  Index a_row_;
};

}  // namespace kdispatch::detail
