// What the drivers do for weights of 16 bits or fewer: prepare A, pack or decode a block of B, call
// the micro-kernel, and correct its sums. The plan's kernel says which of those apply. The sums are
// always staged, since these kernels have no epilogue.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/matmul/overflow.hpp"
#include "kdispatch/detail/matmul/prepared_rows.hpp"
#include "kdispatch/detail/matmul/worker.hpp"

namespace kdispatch::detail {

/// `B` is the element of the product's weights.
template <class B>
LowpKernels lowp_kernels_of(const Product<float>& product, KernelChoice kernel) {
  if constexpr (std::same_as<B, GgufByte>) {
    return product.gguf_kernels(kernel);
  } else {
    return lowp_kernels<B>(kernel);
  }
}

class LowpSteps {
 public:
  using Sum = float;
  using Kernels = LowpKernels;
  static constexpr bool whole_rows = true;

  LowpSteps(Carver& carver, const Product<float>& whole, const MatmulSchedule& schedule,
            const Kernels& kernels)
      : whole_(whole),
        schedule_(schedule),
        kernels_(kernels),
        kind_(schedule.kernel->kind),
        layout_(whole.layout()),
        rows_of_a_(whole, schedule, kernels, layout_),
        corrections_(
            carver.take<std::uint32_t>(kind_ == KernelKind::Integer ? 2 * schedule.panel_cols : 0)),
        scales_(carver.take<float>(kind_ == KernelKind::Integer ? schedule.panel_cols : 0)) {}

  Index depth() const { return layout_.padded_k(); }
  Index lhs_bytes() const { return rows_of_a_.bytes(); }
  Index rhs_bytes() const {
    return schedule_.packs_b ? in_scratch({0, schedule_.kc}, schedule_.panel_cols).bytes() : 0;
  }

  Matrix<const float> packed_a(const std::byte* buffer) const {
    return {reinterpret_cast<const float*>(buffer),
            rows_of_a_.words(buffer).row / Index{sizeof(float)}, 1};
  }

  void pack_a(const PackJob& job, std::byte* to) const {
    AnyMatrix a = whole_.a;
    a.data = job.source;
    rows_of_a_.fill(a.from(0, job.cols.begin), job.rows, job.cols.size(), to);
  }

  void pack_b(const PackJob& job, std::byte* to) const {
    const PackedLayout copy = in_scratch(job.rows, job.cols.size());
    if (kind_ == KernelKind::Expanding)
      return kernels_.expand(packed_block(job.source, schedule_.mc, job.cols, job.rows), copy, to);
    AnyMatrix b = whole_.b;
    b.data = job.source;
    kernels_.encode(b.from(job.rows.begin, job.cols.begin), copy, to);
  }

  void multiply(const Product<float>& product, const Step<float>& step) const {
    const Index rows = step.rows.size() + (rows_of_a_.appends_ones() ? 1 : 0);
    if (product.k == 0)
      return void(std::fill_n(step.sums.data, step.rows.size() * step.sums.row, 0.0F));
    const PackedLayout copy = schedule_.packs_b ? in_scratch(step.ks, step.cols.size()) : layout_;
    LowpBlock block = schedule_.packs_b ? LowpBlock{.rows = rows,
                                                    .cols = copy.n,
                                                    .ks = {0, copy.padded_k()},
                                                    .layout = &copy,
                                                    .b = step.b}
                                        : packed_block(product.b.data, rows, step.cols, step.ks);
    constexpr Index size = sizeof(float);
    if (kind_ == KernelKind::BlockScaled) {
      block.rounded =
          rows_of_a_.rounded(step.a).from(0, step.ks.begin / layout_.super_block_depth());
    } else if (schedule_.packs_a) {
      block.a = rows_of_a_.words(step.a).from(0, step.ks.begin);
    } else {
      block.a = {product.a.from(step.rows.begin, step.ks.begin).data, product.a.row * size, size};
    }
    block.sums = step.sums;
    block.starts_from_zero = step.ks.begin == 0;
    kernels_.multiply(block);
  }

  /// Corrects the staged sums. Returns true if that has also written them to C, as it does for a C
  /// of integers with contiguous rows.
  template <class T>
  bool correct(const Product<T>& product, const Step<T>& staged) const {
    if (product.k == 0) return false;
    if (kind_ == KernelKind::Integer) return correct_integers(product, staged);
    for (Index row = 0; row < staged.rows.size() && sums_codes(); ++row) {
      if (!kernels_.is_finite(&staged.sums(row, 0), staged.panel.size()))
        redo_overflowed_sums(product, staged.rows.begin + row, staged.panel, &staged.sums(row, 0));
    }
    return false;
  }

 private:
  /// True if floats meet the codes of quantized weights, and their sums are scaled afterwards.
  bool sums_codes() const { return kind_ == KernelKind::Decoding && is_quantized(layout_.type); }

  /// The tile summed a * code, where the product needs (a + offset) * (code - zero point) * scale.
  bool correct_integers(const Product<float>& product, const Step<float>& staged) const {
    const IntegerScaling& scaling = product.scaling;
    const auto offset = static_cast<std::uint32_t>(rows_of_a_.offset());
    // The sums of B's columns are in the headers of packed panels. For a raw B they are an extra
    // last row of the staged sums, which comes from a row of ones appended to A.
    const bool packed = product.weights != nullptr;
    const std::byte* sums =
        packed ? product.b_from(0, staged.panel.begin).data
               : reinterpret_cast<const std::byte*>(&staged.sums(staged.rows.size(), 0));
    const std::uint32_t excess = packed ? kernels_.code_offset : 0;  // of each term in those sums
    std::uint32_t* const terms = corrections_ + schedule_.panel_cols;
    for (Index first = 0; first < staged.panel.size(); first += lowp_width) {
      const Range cols = staged.panel.from(staged.panel.begin + first, lowp_width);
      std::array<std::uint32_t, lowp_width> column_sums{};
      if (offset != 0) std::memcpy(column_sums.data(), sums, sizeof(column_sums));
      sums += packed ? product.b_panel : group_bytes;
      auto zero_points = in_panel(scaling.b_zero_points, cols, std::uint32_t{0});
      for (Index j = 0; j < lowp_width; ++j) {
        zero_points[j] += 128 - kernels_.code_offset;
        column_sums[j] = offset * (column_sums[j] - static_cast<std::uint32_t>(product.k) *
                                                        (zero_points[j] + excess));
      }
      std::copy_n(zero_points.begin(), lowp_width, corrections_ + first);
      std::copy_n(column_sums.begin(), lowp_width, terms + first);
      if (!scaling.integer_c)
        std::copy_n(in_panel(scaling.scales, cols, 1.0F).begin(), lowp_width, scales_ + first);
    }
    const bool finishes = scaling.integer_c && product.c.col == 1;
    const Matrix<float> to =
        finishes ? product.c.from(staged.rows.begin, staged.panel.begin) : staged.sums;
    for (Index row = 0; row < staged.rows.size(); ++row) {
      kernels_.correct(&staged.sums(row, 0), &to(row, 0), staged.panel.size(),
                       rows_of_a_.row_sums(staged.a)[row],
                       {corrections_, terms, scaling.integer_c ? nullptr : scales_});
    }
    return finishes;
  }

  template <class T, class From>
  static std::array<T, lowp_width> in_panel(Matrix<const From> row, Range cols, T otherwise) {
    std::array<T, lowp_width> values;
    values.fill(otherwise);
    for (Index j = 0; j < cols.size() && row.data != nullptr; ++j)
      values[j] = static_cast<T>(+row(0, cols.begin + j));
    return values;
  }

  /// The layout of a block of B in scratch: quantized weights become floats, and raw ones keep
  /// their type.
  PackedLayout in_scratch(Range ks, Index cols) const {
    if (kind_ == KernelKind::Expanding) return {ElementType::F32, ks.size(), cols};
    return {layout_.type, std::min(ks.end, whole_.k) - ks.begin, cols};
  }

  /// Unless the plan has a distance, one row of tiles looks the further ahead the fewer streams it
  /// reads, and several rows fetch the next block while they compute.
  LowpBlock packed_block(const std::byte* panels, Index rows, Range cols, Range ks) const {
    LowpBlock block{.rows = rows,
                    .cols = cols.size(),
                    .ks = ks,
                    .layout = &layout_,
                    .b = panels + cols.begin / lowp_width * whole_.b_panel};
    if (schedule_.distance > 0) {
      block.ahead = schedule_.distance * bits_of(layout_.type) / 8;
      block.one_stream = true;
    } else if (is_gguf(layout_.type)) {
      block.ahead = schedule_.stream_bytes_ahead;
    } else if (rows <= schedule_.kernel.mr()) {
      // Lower tiles are wider and read more streams, so each stream needs a shorter lead.
      const Index shortening = rows == 1 && !sums_codes() ? 16 : rows < 3 ? 4 : 1;
      block.ahead = schedule_.stream_bytes_ahead / shortening;
    } else {
      const Index next_columns = ceil_div(cols.size(), lowp_width) * whole_.b_panel;
      block.ahead =
          (ks.end < depth() ? layout_.group_at(ks.end) : next_columns + layout_.group_at(0)) -
          layout_.group_at(ks.begin);
      block.shares_ahead = true;
    }
    return block;
  }

  const Product<float>& whole_;
  const MatmulSchedule& schedule_;
  const Kernels& kernels_;
  KernelKind kind_;
  PackedLayout layout_;
  PreparedRows rows_of_a_;
  std::uint32_t* corrections_;  ///< the columns' zero points, and then their terms
  float* scales_;
};

}  // namespace kdispatch::detail
