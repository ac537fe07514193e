// What the blocked driver does under `Precision::Fast`: round rows of A to 16-bit codes, round a
// block of B unless it was packed so, and call the tile for such codes. That tile has an epilogue,
// so it writes straight to C unless C is strided.
#pragma once

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/matmul/worker.hpp"
#include "kdispatch/detail/weights/pack_q16.hpp"

namespace kdispatch::detail {

/// A loader may fill one buffer while the worker fills another. So each buffer ends in its own
/// scratch, through which the floats of a strided operand pass.
class Q16Steps {
 public:
  using Sum = float;
  using Kernels = Q16Kernels;
  static constexpr bool whole_rows = true;

  Q16Steps(Carver& /*carver*/, const Product<float>& whole, const MatmulSchedule& schedule,
           const Kernels& kernels)
      : whole_(whole),
        schedule_(schedule),
        kernels_(kernels),
        block_(q16_block(whole.k)),
        a_row_(whole.k > 0 ? padded_stride<std::byte>(q16_row_bytes(whole.k, block_)) : 0),
        b_codes_(in_scratch(schedule.kc, schedule.panel_cols).bytes()) {}

  Index depth() const { return whole_.k; }

  Index lhs_bytes() const {
    const Index floats = whole_.a.col != 1 ? rows_at_once * padded_stride<float>(block_) : 0;
    return schedule_.mc * a_row_ + floats * Index{sizeof(float)};
  }

  Index rhs_bytes() const {
    return schedule_.packs_b ? b_codes_ + q16_rounding_floats(block_) * Index{sizeof(float)} : 0;
  }

  void pack_a(const PackJob& job, std::byte* to) const {
    const Matrix<const float> a{reinterpret_cast<const float*>(job.source), whole_.a.row,
                                whole_.a.col};
    const Matrix<float> dense{reinterpret_cast<float*>(to + schedule_.mc * a_row_),
                              padded_stride<float>(block_), 1};
    const bool picks = whole_.a_rows != nullptr;
    for_each_range(job.rows, picks && a.col != 1 ? 1 : rows_at_once, [&](Range rows) {
      for_each_range(whole_.k, block_, [&](Range ks) {
        Matrix<const float> from = a.from(whole_.row_of_a(rows.begin), ks.begin);
        const Index* listed = nullptr;
        if (a.col != 1) {
          kernels_.copy(std::exchange(from, dense), dense, rows.size(), ks.size());
        } else if (picks) {
          from = a.from(0, ks.begin);
          listed = whole_.a_rows + rows.begin;
        }
        kernels_.round_rows(
            from, listed, rows.size(), ks.size(),
            to + (rows.begin - job.rows.begin) * a_row_ + q16_row_bytes(ks.begin, block_), a_row_);
      });
    });
  }

  void pack_b(const PackJob& job, std::byte* to) const {
    const PackedLayout layout = in_scratch(job.rows.size(), job.cols.size());
    const Index offset = whole_.b_from(job.rows.begin, job.cols.begin).data - whole_.b.data;
    const Matrix<const float> b{reinterpret_cast<const float*>(job.source + offset), whole_.b.row,
                                whole_.b.col};
    if (whole_.b_panel != 0) {
      return round_panels(kernels_, {b.data, b.row, whole_.b_panel}, layout.k, layout.n, block_, to,
                          layout.panel_bytes());
    }
    round_matrix(kernels_, *kernels_.floats, b, layout, reinterpret_cast<float*>(to + b_codes_),
                 to);
  }

  void multiply(const Product<float>& product, const Step<float>& step) const {
    const Range ks = step.ks;
    const bool packed = !schedule_.packs_b;
    const Segment segment{q16_row_bytes(ks.begin, block_),
                          packed ? q16_panel_bytes(ks.begin, block_) : 0, ks.size()};
    const Index panel_bytes = packed ? product.b_panel : in_scratch(ks.size(), 1).panel_bytes();
    const Destination<float> to = destination_of(product, schedule_, step);
    const Q16Block part{
        .rows = step.rows.size(),
        .cols = step.cols.size(),
        .segments = {&segment, ks.empty() ? 0U : 1U},
        .block = block_,
        .a = step.a,
        .a_row = a_row_,
        .b = packed ? product.b.data + word_offset(step.cols.begin, panel_bytes)
                    : step.b + word_offset(step.cols.begin - step.panel.begin, panel_bytes),
        .panel_bytes = panel_bytes,
        .c = to.c,
        .epilogue = to.epilogue,
        .continues = to.continues,
        .next = next_block(product, step),
        .ahead = schedule_.distance > 0 ? segment.k + 2 * schedule_.distance : 0};
    kernels_.multiply(part);
  }

  bool correct(const Product<float>& /*product*/, const Step<float>& /*staged*/) const {
    return false;
  }

 private:
  static constexpr Index rows_at_once = 16;

  PackedLayout in_scratch(Index k, Index cols) const { return {ElementType::Q16, k, cols, block_}; }

  /// The part of B, as it is given, for the next block of K, or else for the next columns. After
  /// the last of those, the next rows of A.
  UpcomingRuns next_block(const Product<float>& product, const Step<float>& step) const {
    const bool last = step.ks.end == product.k;
    const Range ks = Range{0, product.k}.from(last ? 0 : step.ks.end, schedule_.kc);
    const Range cols = last ? Range{0, product.n}.from(step.cols.end, schedule_.nc) : step.cols;
    const auto runs = [](const std::byte* first, Index count, Index length, Index stride) {
      return UpcomingRuns{first, stride, length, {0, count * length}};
    };
    const AnyMatrix b = product.b;
    constexpr Index size = sizeof(float);
    if (schedule_.prefetches_a && cols.empty() && step.rows.end < product.m) {
      return runs(product.a.from(step.rows.end, 0).data,
                  std::min(step.rows.size(), product.m - step.rows.end), product.k * size,
                  product.a.row * size);
    }
    if (!schedule_.prefetches_b || cols.empty()) return {step.a};
    if (!schedule_.packs_b) {
      return runs(
          b.data + word_offset(cols.begin, product.b_panel) + q16_panel_bytes(ks.begin, block_),
          ceil_div(cols.size(), lowp_width), q16_panel_bytes(ks.size(), block_), product.b_panel);
    }
    const std::byte* const first = product.b_from(ks.begin, cols.begin).data;
    if (product.b_panel != 0)
      return runs(first, ceil_div(cols.size(), b.row), ks.size() * b.row * size,
                  product.b_panel * size);
    return b.col == 1 ? runs(first, ks.size(), cols.size() * size, b.row * size)
                      : runs(first, cols.size(), ks.size() * size, b.col * size);
  }

  const Product<float>& whole_;
  const MatmulSchedule& schedule_;
  const Kernels& kernels_;
  Index block_;
  Index a_row_;    ///< in bytes
  Index b_codes_;  ///< the bytes of a rounded block of B
};

}  // namespace kdispatch::detail
