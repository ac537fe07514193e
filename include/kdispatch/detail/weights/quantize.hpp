// Picks each block's scale and rounds its weights to codes.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "kdispatch/detail/base/matrix.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch::detail {

/// The scale nearest below `peak / steps` that a bfloat16 holds. A denormal keeps all of its bits.
inline float coarse_scale(float peak, float steps) {
  const auto bits = std::bit_cast<std::uint32_t>(peak / steps);
  return std::bit_cast<float>((bits & 0x7F800000) == 0 ? bits : bits & 0xFFFF0000);
}

/// A scale at which nothing up to `peak` lies more than half a step beyond code `steps`.
inline float covering_scale(float peak, float steps) {
  const float scale = coarse_scale(peak, steps);
  if (peak == 0 || (scale != 0 && peak / scale <= steps + 0.5F)) return scale;
  const bool denormal = scale < std::numeric_limits<float>::min();
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(scale) + (denormal ? 1 : 0x10000));
}

/// One block of a panel. Each column is divided by its peak, the value of largest magnitude, so
/// that no later step overflows or underflows. The peak gets a negative code, since there is one
/// more of those.
class BlockQuantizer {
 public:
  BlockQuantizer(std::span<PerColumn<float>> rows, int middle)
      : rows_(rows), middle_(static_cast<float>(middle)) {}

  /// False if a weight is not finite.
  bool normalise() {
    PerColumn<float> low{};
    PerColumn<float> high{};
    PerColumn<float> poison{};
    for (const PerColumn<float> row : rows_) {
      for (Index col = 0; col < lowp_width; ++col) {
        low[col] = row[col] < low[col] ? row[col] : low[col];
        high[col] = row[col] > high[col] ? row[col] : high[col];
        poison[col] += row[col] * 0;
      }
    }
    PerColumn<float> divisors{};
    for (Index col = 0; col < lowp_width; ++col) {
      if (poison[col] != 0) return false;
      peak_[col] = std::max(high[col], -low[col]);
      sign_[col] = high[col] > -low[col] ? -1.0F : 1.0F;
      divisors[col] = peak_[col] == 0 ? 1 : sign_[col] * peak_[col];
      opposite_[col] = std::min(high[col], -low[col]) / std::abs(divisors[col]);
    }
    for (PerColumn<float>& row : rows_) {
      for (Index col = 0; col < lowp_width; ++col) row[col] /= divisors[col];
    }
    return true;
  }

  /// With 16 codes the choice matters, so finer scales are tried too.
  PerColumn<float> pick_scales() {
    PerColumn<float> best{};
    for (Index col = 0; col < lowp_width; ++col) {
      best[col] = covering_scale(peak_[col], middle_ - 1);
    }
    if (middle_ == 8) refine(best);
    steps_ = steps_of(best);
    for (Index col = 0; col < lowp_width; ++col) best[col] *= sign_[col];
    return best;
  }

  /// A row's codes under the scales that were picked.
  PerColumn<std::int32_t> codes(Index row) const {
    const PerColumn<float> values = rows_[row];
    PerColumn<std::int32_t> codes;
    for (Index col = 0; col < lowp_width; ++col) {
      codes[col] = code_of(values[col] * steps_[col]);
    }
    return codes;
  }

 private:
  std::int32_t code_of(float steps) const {
    const float raised = steps + (middle_ + 0.5F);
    const float top = 2 * middle_ - 1;
    // `raised` is above -1, which the conversion takes to 0.
    return static_cast<std::int32_t>(raised < top ? raised : top);
  }

  /// How many steps each peak is from 0.
  PerColumn<float> steps_of(const PerColumn<float>& scales) const {
    PerColumn<float> steps{};
    for (Index col = 0; col < lowp_width; ++col) {
      steps[col] = scales[col] == 0 ? 0 : std::min(peak_[col] / scales[col], middle_ + 1);
    }
    return steps;
  }

  /// In units of the peak, squared.
  PerColumn<float> squared_errors(const PerColumn<float> steps) const {
    PerColumn<float> sums{};
    for (const PerColumn<float>& row : rows_) {
#pragma GCC unroll 4
      for (Index col = 0; col < lowp_width; ++col) {
        const float exact = row[col] * steps[col];
        const float error = static_cast<float>(code_of(exact)) - middle_ - exact;
        sums[col] += error * error;
      }
    }
    for (Index col = 0; col < lowp_width; ++col) {
      sums[col] /= std::max(steps[col] * steps[col], 1.0F);
    }
    return sums;
  }

  /// Keeps the scale of least squared error, of those that clip no more than the first one rounds.
  void refine(PerColumn<float>& best) const {
    PerColumn<float> least = squared_errors(steps_of(best));
    for (const float aim : {8.0F, 7.25F, 7.5F, 7.75F, 8.25F, 8.5F}) {
      PerColumn<float> scales{};
      for (Index col = 0; col < lowp_width; ++col) scales[col] = coarse_scale(peak_[col], aim);
      const PerColumn<float> steps = steps_of(scales);
      const PerColumn<float> errors = squared_errors(steps);
      for (Index col = 0; col < lowp_width; ++col) {
        const float clipped = std::max(steps[col] - 8, opposite_[col] * steps[col] - 7);
        const bool allowed = steps[col] >= 7 && 14 * clipped <= steps[col] &&
                             scales[col] <= std::numeric_limits<float>::max() / 8;
        // Both choices are made without a branch, which could not be predicted.
        const float error = allowed ? errors[col] : least[col];
        best[col] = error < least[col] ? scales[col] : best[col];
        least[col] = std::min(error, least[col]);
      }
    }
  }

  std::span<PerColumn<float>> rows_;
  float middle_;
  PerColumn<float> peak_{};      ///< its magnitude
  PerColumn<float> sign_{};      ///< of the scale
  PerColumn<float> opposite_{};  ///< the extreme on the other side of 0, as a share of the peak
  PerColumn<float> steps_{};
};

/// Copies [depth, cols] into `rows`, and pads it with zeros.
template <class T>
void load_block(Matrix<const T> from, Index depth, Index cols, std::span<PerColumn<float>> rows) {
  if (depth < std::ssize(rows) || cols < lowp_width) {
    std::fill(rows.begin(), rows.end(), PerColumn<float>{});
  }
  for (Index row = 0; row < depth; ++row) {
    for (Index col = 0; col < cols; ++col) rows[row][col] = static_cast<float>(from(row, col));
  }
}

template <class T>
[[noreturn]] void fail_on_weight(Matrix<const T> b, const PackedLayout& layout) {
  for (Index row = 0; row < layout.k; ++row) {
    for (Index col = 0; col < layout.n; ++col) {
      const auto weight = static_cast<float>(b(row, col));
      if (std::isfinite(weight)) continue;
      fail("quantize_weights: b(", row, ", ", col, ") is ", std::isnan(weight) ? "NaN" : "infinite",
           ", but weights must be finite");
    }
  }
  fail("quantize_weights: b changed during the call");
}

template <class T>
PackedMatrix quantize_matrix(const Context& call, const View<const T, 2>& weights, int bits,
                             int block_size) {
  static_assert(FloatOrHalf<T>, "kdispatch: quantize_weights takes float, bfloat16 or float16");
  PackedLayout layout =
      quantized_layout("quantize_weights", weights.extent(0), weights.extent(1), bits, block_size);
  const Matrix<const T> b = matrix_of(weights);
  const Workers workers = call.workers(volume(weights.size()));
  layout.scale_type = ElementType::BF16;
  if (layout.k == 0 || layout.n == 0) return {layout};
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return carver.take<PerColumn<float>>(std::min(layout.block, layout.padded_k()));
  });
  while (true) {
    Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
    std::atomic<bool> finite{true};
    std::atomic<bool> needs_f32{false};
    workers.for_each(layout.panels(), [&](Index task, int worker) {
      const Index first = task * lowp_width;
      std::byte* const panel = memory.get() + task * layout.panel_bytes();
      fill_panel(layout, panel, [&](Range depths) {
        const std::span rows(scratch[worker], round_up(depths.size(), layout.run()));
        load_block(b.from(depths.begin, first), depths.size(),
                   std::min(lowp_width, layout.n - first), rows);
        BlockQuantizer block(rows, layout.middle());
        if (!block.normalise()) return finite.store(false);
        const PerColumn<float> scales = block.pick_scales();
        if (!std::all_of(scales.begin(), scales.end(), is_bfloat16)) needs_f32.store(true);
        write_scales(layout, scales, panel + layout.header_at(depths.begin));
        write_codes(layout, depths, panel, [&](Index row) { return block.codes(row); });
      });
    });
    if (!finite) fail_on_weight(b, layout);
    if (!needs_f32 || layout.scale_type == ElementType::F32) return {layout, std::move(memory)};
    layout.scale_type = ElementType::F32;  // some scale is denormal, so start again
  }
}

}  // namespace kdispatch::detail
