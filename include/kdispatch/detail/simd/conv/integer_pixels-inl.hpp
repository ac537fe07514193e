// Convolution in 8-bit integers, as an implicit GEMM on matmul's integer tile.
//
// Each pixel of the image is rounded once, with a scale of its own. So the taps of one output
// cannot share an integer sum: the registers hold the sums of one tap, and their scaled totals stay
// in L1.
#ifndef KDISPATCH_INTEGER_PIXELS_INL
#define KDISPATCH_INTEGER_PIXELS_INL

#include <cstring>
#include <span>

#include "kdispatch/detail/simd/conv/implicit-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_table-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// What comes before the codes of a rounded pixel.
struct PixelSummary {
  float scale;
  std::int32_t start;  ///< of a tap's sum, so that the bias of the weights' unsigned codes cancels
};

template <class Codec, class T, class Code = typename Codec::Element>
void round_pixels(Matrix<const T> x, Index pixels, Index channels, std::byte* rounded) {
  const Index pixel_bytes = rounded_pixel_bytes(channels, sizeof(Code));
  for (Index pixel = 0; pixel < pixels; ++pixel, x.data += x.row, rounded += pixel_bytes) {
    std::byte* const codes = rounded + pixel_summary_bytes;
    const BlockRounding<T> rounding(range_of_block<false>(x.data, channels));
    auto sums = splat<std::int32_t>(0);
    for_each_padded<T>(
        x.data, channels, lowp_width, 0, [&](const T* from, Index at) KDISPATCH_LAMBDA {
          sums = hn::Add(
              sums, rounding.template round<Code>(from, lowp_width, codes + at * sizeof(Code)));
        });
    const PixelSummary summary{rounding.scale(), (Codec::code_offset - 128) * sum_of(sums)};
    std::memcpy(rounded, &summary, sizeof(summary));
  }
}

/// `Rows` pixels by all the output channels of the block.
template <class Codec, int Rows, class T>
HWY_NOINLINE void run_integer_tiles(const IntegerGatherBlock<T>& block, const Pixel* pixels) {
  using Sums = LowpTile<Codec, Rows, panel_vectors>;
  constexpr Index codes_in_word = 4;
  constexpr Index prefetch_distance = 32 * group_bytes;
  const PixelPlaces<false> places{pixels, Rows - 1};
  std::array<const std::byte*, Rows> a;
  KDISPATCH_FOR_ROWS a[r] = block.rounded + pixels[r].in;
  for (Index col = 0; col < block.cols; col += width<T>) {
    Sums tile({.cols = block.cols, .b = block.panels}, block.panel_bytes, 0, col,
              Sums::stream_cols);
    tile.gather_rows(a);
    Registers<Vecs<T, Rows>, panel_vectors> totals;
    for (int v = 0; v < panel_vectors; ++v) {
      KDISPATCH_FOR_ROWS totals[v][r] = splat<T>(0);
    }
    for (const Segment& tap : std::span(block.segments, block.segment_count)) {
      const auto summary = [&](int r) KDISPATCH_LAMBDA {
        return reinterpret_cast<const PixelSummary*>(a[r] + tap.in);
      };
      const Index b_at = (1 + tap.k / codes_in_word) * group_bytes;  // the scales come first
      tile.sum_between([&](int r, int /*v*/) KDISPATCH_LAMBDA { return splat(summary(r)->start); },
                       {tap.in + pixel_summary_bytes, b_at, b_at + prefetch_distance, group_bytes},
                       tap.depth / codes_in_word,
                       [&](int r, int v, Vec<std::int32_t> sum) KDISPATCH_LAMBDA {
                         totals[v][r] = hn::MulAdd(hn::ConvertTo(Tag<T>(), sum),
                                                   splat(summary(r)->scale), totals[v][r]);
                       });
    }
    for (Index at = col; at < std::min(col + width<T>, block.cols); at += lanes<T>) {
      const auto* const scales =
          reinterpret_cast<const T*>(block.panels + at / lowp_width * block.panel_bytes);
      const Vec<T> scale = hn::LoadU(Tag<T>(), scales + at % lowp_width);
      Vecs<T, Rows>& sums = totals[(at - col) / lanes<T>];
      KDISPATCH_FOR_ROWS sums[r] = in_register(hn::Mul(sums[r], scale));
      if (at + lanes<T> <= block.cols) {
        finish_span(sums, block.epilogue(), block.y, places, WholeSpan<T>{at});
        continue;
      }
      const EdgeSpan<T> edge{at, block.cols - at};
      for (int r = 0; r < Rows; ++r) sums[r] = edge.front_of(sums[r]);
      finish_span(sums, block.epilogue(), block.y, places, edge);
    }
  }
}

template <class Codec, int Mr, class T>
void convolve_integers(const IntegerGatherBlock<T>& block) {
  for_each_tile_row<Mr>(block.rows, [&](auto height, Index row) KDISPATCH_LAMBDA {
    run_integer_tiles<Codec, height()>(block, block.pixels + row);
  });
  activate_pixels(block);
}

/// A rounded image is not known to fit 7 bits, so that row is never chosen.
template <class T>
IntegerConvKernels<T> integer_conv_table(KernelChoice chosen) {
  return with_kernel_row<ElementType::I8, IntegerConvKernels<T>>(chosen, [](auto row) {
    constexpr MicroKernel kernel = micro_kernels[row()];
    using Codec = IntegerCodec<kernel.instruction>;
    IntegerConvKernels<T> table{element_bytes(kernel.lhs), nullptr, nullptr};
    if constexpr (kernel.lhs != LhsForm::SevenBits) {
      table.round = round_pixels<Codec, T>;
      table.multiply = convolve_integers<Codec, kernel.on(target_isa).mr, T>;
    }
    return table;
  });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
