// The checks and the driver of `import_quantized_weights`, which takes codes, scales and zero
// points from another quantizer and lays them out in panels. No value changes: the scales are
// stored in the narrowest type that holds them all exactly, and the zero points are dropped only if
// all are the default.
#pragma once

#include <bit>
#include <cmath>
#include <type_traits>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

inline constexpr const char* import_op = "import_quantized_weights";

/// Stored codes are unsigned, so signed ones get an offset of 2^(bits - 1).
template <class Code>
int code_offset(const PackedLayout& layout) {
  return std::is_signed_v<Code> ? layout.zero_code() : 0;
}

template <class Code>
int stored_code(const PackedLayout& layout, const char* name, const View<Code, 2>& codes, Index row,
                Index col) {
  const int offset = code_offset<Code>(layout);
  const int code = codes(row, col) + offset;
  const int top = 2 * layout.zero_code() - 1;
  if (code < 0 || code > top) {
    fail(import_op, ": ", name, "(", row, ", ", col, ") is ", code - offset, ", but ",
         bits_of(layout.type), " bits hold ", -offset, " to ", top - offset);
  }
  return code;
}

/// Checks that the scales are finite, and finds the narrowest type that holds them all.
template <class Scale>
ElementType narrowest_scale_type(const View<Scale, 2>& scales) {
  bool bf16 = true;
  bool f16 = true;
  for (Index row = 0; row < scales.extent(0); ++row) {
    for (Index col = 0; col < scales.extent(1); ++col) {
      const auto scale = static_cast<float>(scales(row, col));
      if (!std::isfinite(scale)) {
        fail(import_op, ": scales(", row, ", ", col, ") is ",
             std::isnan(scale) ? "NaN" : "infinite", ", but scales must be finite");
      }
      bf16 = bf16 && is_bfloat16(scale);
      f16 = f16 && std::bit_cast<std::uint32_t>(static_cast<float>(float16(scale))) ==
                       std::bit_cast<std::uint32_t>(scale);
    }
  }
  return bf16 ? ElementType::BF16 : f16 ? ElementType::F16 : ElementType::F32;
}

/// True if any zero point differs from the default, 2^(bits - 1).
template <class Code>
bool any_off_middle(const PackedLayout& layout, const View<Code, 2>& zero_points) {
  for (Index row = 0; row < zero_points.extent(0); ++row) {
    for (Index col = 0; col < zero_points.extent(1); ++col) {
      if (zero_points(row, col) + code_offset<Code>(layout) != layout.zero_code()) return true;
    }
  }
  return false;
}

/// `zero_points` may be null.
template <class Code, class Scale, class ZeroPoint>
PackedMatrix import_matrix(const View<Code, 2>& codes, const View<Scale, 2>& scales,
                           const View<ZeroPoint, 2>* zero_points, const QuantizeOptions& options) {
  static_assert(InputOf<Code, std::int8_t> || InputOf<Code, std::uint8_t>,
                "kdispatch: codes must be int8_t or uint8_t, one for each weight");
  static_assert(FloatOrHalf<Scale>, "kdispatch: scales must be float, bfloat16 or float16");
  static_assert(InputOf<ZeroPoint, std::remove_const_t<Code>>,
                "kdispatch: zero points must have the codes' type");
  PackedLayout layout = quantized_layout(import_op, codes.extent(0), codes.extent(1), options);
  const Indices<2> blocks{ceil_div(layout.k, layout.block), layout.n};
  check_extents(import_op, "scales", scales, blocks);
  if (zero_points != nullptr) check_extents(import_op, "zero_points", *zero_points, blocks);
  if (codes.empty()) return {layout};
  layout.scale_type = narrowest_scale_type(scales);
  layout.has_zero_points = zero_points != nullptr && any_off_middle(layout, *zero_points);

  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
  for (Index first = 0; first < layout.n; first += lowp_width) {
    const Index cols = std::min(lowp_width, layout.n - first);
    std::byte* const panel = memory.get() + first / lowp_width * layout.panel_bytes();
    fill_panel(layout, panel, [&](Range depths) {
      const Index block = depths.begin / layout.block;
      std::byte* const header = panel + layout.header_at(depths.begin);
      PerColumn<float> block_scales{};
      for (Index col = 0; col < cols; ++col) {
        block_scales[col] = static_cast<float>(scales(block, first + col));
      }
      write_scales(layout, block_scales, header);

      PerColumn<std::int32_t> zeros{};
      zeros.fill(layout.zero_code());
      for (Index col = 0; layout.has_zero_points && col < lowp_width; ++col) {
        if (col < cols) {
          zeros[col] = stored_code(layout, "zero_points", *zero_points, block, first + col);
        }
        header[layout.scale_bytes() + col] = static_cast<std::byte>(zeros[col]);
      }

      write_codes(layout, depths, panel, [&](Index row) {
        PerColumn<std::int32_t> stored = zeros;
        for (Index col = 0; row < depths.size() && col < cols; ++col) {
          stored[col] = stored_code(layout, "codes", codes, depths.begin + row, first + col);
        }
        return stored;
      });
    });
  }
  return {layout, std::move(memory)};
}

}  // namespace kdispatch::detail
