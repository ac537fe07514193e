// Matmul's low-precision tile over pixels. The registers hold the integer sums of one tap, and
// their scaled totals stay in L1.
#ifndef KDISPATCH_INTEGER_PIXELS_INL
#define KDISPATCH_INTEGER_PIXELS_INL

#include <cmath>
#include <cstring>
#include <span>

#include "kdispatch/detail/simd/conv/implicit-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_multiply-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class Codec, class T, class Code = typename Codec::Element>
void round_pixels(Matrix<const T> x, Index pixels, Index channels, std::byte* rounded) {
  const Index pixel_bytes = rounded_pixel_bytes(channels, sizeof(Code));
  for (Index pixel = 0; pixel < pixels; ++pixel, x.data += x.row, rounded += pixel_bytes) {
    std::byte* const codes = rounded + pixel_summary_bytes;
    const T largest = largest_magnitude(x.data, channels, least_quantized_range);
    RunSummary summary{std::numeric_limits<T>::quiet_NaN(), 0, 0};
    if (std::isfinite(largest)) {
      const Vec<T> factor = splat(127 / largest);
      auto sums = splat<std::int32_t>(0);
      for_each_padded<T>(
          x.data, channels, lowp_width, 0, [&](const T* from, Index at) KDISPATCH_LAMBDA {
            sums =
                hn::Add(sums, round_run<Code>(from, lowp_width, factor, codes + at * sizeof(Code)));
          });
      const std::int32_t sum = sum_of(sums);
      summary = {largest * (T{1} / 127), sum, Codec::start(sum)};
    } else {
      std::memset(codes, 0, channels * sizeof(Code));
    }
    std::memcpy(rounded, &summary, sizeof(summary));
  }
}

/// Those pixels against all the columns.
template <class Codec, int Rows, class T>
HWY_NOINLINE void run_integer_tiles(const IntegerGatherBlock<T>& block, const Pixel* pixels) {
  using Sums = LowpTile<Codec, Rows, panel_vectors>;
  constexpr Index codes_in_word = 4;
  constexpr Index prefetch_distance = 32 * group_bytes;
  const PixelPlaces<false> places{pixels, Rows - 1};
  std::array<const std::byte*, Rows> a;
  KDISPATCH_FOR_ROWS a[r] = block.rounded + pixels[r].in;
  for (Index col = 0; col < block.cols; col += width<T>) {
    Sums tile({.cols = block.cols, .b = block.panels}, block.panel_bytes, 0, col, Sums::strip_cols);
    tile.gather_rows(a);
    Registers<Vecs<T, Rows>, panel_vectors> totals;
    for (int v = 0; v < panel_vectors; ++v) {
      KDISPATCH_FOR_ROWS totals[v][r] = splat<T>(0);
    }
    for (const Segment& tap : std::span(block.segments, block.segment_count)) {
      const auto summary = [&](int r) KDISPATCH_LAMBDA {
        return reinterpret_cast<const RunSummary*>(a[r] + tap.in);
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

template <class Codec, int Rows, class T>
HWY_INLINE void run_integer_rows(const IntegerGatherBlock<T>& block, Range rows) {
  if constexpr (Rows > 1) {
    if (rows.size() < Rows) return run_integer_rows<Codec, Rows - 1>(block, rows);
  }
  run_integer_tiles<Codec, Rows>(block, block.pixels + rows.begin);
}

template <class Codec, class T>
void convolve_integers(const IntegerGatherBlock<T>& block) {
  constexpr int most_rows = most_lowp_rows<Codec>;
  const Index tiles = ceil_div(block.rows, most_rows);
  for (Index tile = 0; tile < tiles; ++tile)
    run_integer_rows<Codec, most_rows>(block, even_part(block.rows, tiles, tile));
  activate_pixels(block);
}

template <class T>
IntegerConvKernels<T> integer_conv_table() {
  return with_integer_codec<8, true>([]<class Codec>(Codec /*codec*/) {
    return IntegerConvKernels<T>{sizeof(typename Codec::Element), round_pixels<Codec, T>,
                                 convolve_integers<Codec, T>};
  });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
