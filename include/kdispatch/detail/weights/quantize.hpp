// The driver of `quantize_weights`. It runs the quantizer's kernel on each block of each panel, on
// all threads, and stores the scales in the blocks' headers. Scales are bfloat16 by default. If one
// needs more precision, the driver starts again with float scales.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/kernels/quantize.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

/// Finds the weight that the kernel reported as not finite, and names it in the error.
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
PackedMatrix quantize_matrix(const Context& call, const View<const T, 2>& weights,
                             const QuantizeOptions& options,
                             ElementType scale_type = ElementType::BF16) {
  static_assert(FloatOrHalf<T>, "kdispatch: quantize_weights takes float, bfloat16 or float16");
  check_little_endian<T>();
  PackedLayout layout =
      quantized_layout("quantize_weights", weights.extent(0), weights.extent(1), options);
  const Matrix<const T> b = matrix_of(weights);
  const Workers workers = call.workers(volume(weights.size()));
  layout.scale_type = scale_type;
  if (layout.k == 0 || layout.n == 0) return {layout};
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return carver.take<float>(lowp_width * std::min(layout.block, layout.padded_k()));
  });
  const Quantizer<T> kernel = quantizer<T>(call.machine.isa);
  const Index together = b.col == 1 ? 16 : 1;  // panels, so that B is read in long runs
  while (true) {
    Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
    std::atomic<bool> finite{true};
    std::atomic<bool> needs_f32{false};
    workers.for_each(ceil_div(layout.panels(), together), [&](Index task, int worker) {
      const Range panels = Range{0, layout.panels()}.from(task * together, together);
      std::memset(memory.get() + panels.begin * layout.panel_bytes(), 0,
                  panels.size() * layout.panel_bytes());
      for_each_range(layout.k, layout.block, [&](Range depths) {
        for (Index index = panels.begin; index < panels.end; ++index) {
          const Range cols = Range{0, layout.n}.from(index * lowp_width, lowp_width);
          std::byte* const panel = memory.get() + index * layout.panel_bytes();
          PerColumn<float> scales{};
          if (!kernel({b.from(depths.begin, cols.begin), depths.size(), cols.size(),
                       round_up(depths.size(), layout.run()), options.bits, scratch[worker],
                       scales.data(), panel + layout.group_at(depths.begin)}))
            return finite.store(false);
          if (!std::all_of(scales.begin(), scales.end(), is_bfloat16)) needs_f32.store(true);
          write_scales(layout, scales, panel + layout.header_at(depths.begin));
        }
      });
    });
    if (!finite) fail_on_weight(b, layout);
    if (!needs_f32 || layout.scale_type == ElementType::F32) return {layout, std::move(memory)};
    layout.scale_type = ElementType::F32;  // some scale is denormal, so start again
  }
}

}  // namespace kdispatch::detail
