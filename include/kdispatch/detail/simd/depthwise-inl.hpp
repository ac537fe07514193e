// The orders in which the channelwise kernel can take its pixels. All make the same chains.

namespace kdispatch::detail::HWY_NAMESPACE {

/// One pixel at a time. It loads more than a tile does, but reads and writes
/// in the order of memory, which the hardware prefetcher can follow.
template <int Taps, class T>
HWY_NOINLINE void stream_pixels(const GatherBlock<T>& shared) {
  const GatherBlock<T> block = shared;
  const bool rectifies = block.activation == Activation::Relu;
  std::array<const T*, Taps> weights;
  for (int tap = 0; tap < Taps; ++tap)
    weights[tap] = block.b.data + block.segments[tap].k * block.b.row;
  for (Index row = 0; row < block.rows; ++row) {
    const Pixel pixel = block.pixels[row];
    std::array<const T*, Taps> x;
    KDISPATCH_UNROLL
    for (int tap = 0; tap < Taps; ++tap) x[tap] = block.x + pixel.in + block.segments[tap].in;
    for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
      opaque(span.offset);
      Vec<T> sum = splat<T>(0);
      KDISPATCH_UNROLL
      for (int tap = 0; tap < Taps; ++tap)
        sum = hn::MulAdd(span.load(x[tap]), span.load(weights[tap]), sum);
      if (block.residual != nullptr) sum = hn::Add(sum, span.load(block.residual + pixel.out));
      if (block.bias != nullptr) sum = hn::Add(sum, span.load(block.bias));
      span.store(rectifies ? relu(sum) : sum, block.y + pixel.out);
    });
  }
}

/// The pixels from `first` on that lie evenly spaced: a row of the output, or part of a long one.
HWY_INLINE Index run_of_pixels(const Pixel* pixels, Index first, Index rows) {
  constexpr Index longest = 32;
  Index end = std::min(first + 2, rows);
  while (end < std::min(first + longest, rows) &&
         pixels[end].in - pixels[end - 1].in == pixels[first + 1].in - pixels[first].in)
    ++end;
  return end - first;
}

/// For 3x3 at stride 2. One vector's weights stay in registers along a run of pixels, which leaves
/// loads to spare for prefetching the two new rows of the next run.
template <class T>
HWY_NOINLINE void walk_pixels(const GatherBlock<T>& shared) {
  constexpr int taps = 9;
  constexpr Index line = cache_line / Index{sizeof(T)};
  const GatherBlock<T> block = shared;
  const bool rectifies = block.activation == Activation::Relu;
  std::array<const T*, taps> x;
  for (int tap = 0; tap < taps; ++tap) x[tap] = block.x + block.segments[tap].in;
  for (Index first = 0, run = 0; first < block.rows; first += run) {
    run = run_of_pixels(block.pixels, first, block.rows);
    for_each_span<T>(block.cols, [&](auto span) KDISPATCH_LAMBDA {
      Vecs<T, taps> weights;
      KDISPATCH_UNROLL
      for (int tap = 0; tap < taps; ++tap)
        weights[tap] = in_register(span.load(block.b.data + block.segments[tap].k * block.b.row));
      const Vec<T> bias = block.bias != nullptr ? span.load(block.bias) : splat<T>(-0.0F);
      for (Index i = 0; i < 2 * run * lanes<T> && first + run < block.rows; i += line) {
        const Index next = block.pixels[first + run].in + 2 * run * span.offset + i;
        __builtin_prefetch(x[3] + next, 0, 2);
        __builtin_prefetch(x[6] + next, 0, 2);
      }
      for (const Pixel* pixel = block.pixels + first; pixel != block.pixels + first + run;
           ++pixel) {
        auto input = span;
        input.offset += pixel->in;
        opaque(input.offset);
        Vec<T> sum = splat<T>(0);
        KDISPATCH_UNROLL
        for (int tap = 0; tap < taps; ++tap)
          sum = hn::MulAdd(input.load(x[tap]), weights[tap], sum);
        if (block.residual != nullptr) sum = hn::Add(sum, span.load(block.residual + pixel->out));
        sum = hn::Add(sum, bias);
        span.store(rectifies ? relu(sum) : sum, block.y + pixel->out);
      }
    });
  }
}

template <class T>
void convolve_channelwise(const GatherBlock<T>& block, PixelOrder order) {
  constexpr int usual_taps = 9;
  if (order == PixelOrder::OneByOne && block.segment_count == usual_taps) {
    stream_pixels<usual_taps>(block);
  } else if (order == PixelOrder::Runs && block.segment_count == usual_taps) {
    walk_pixels(block);
  } else {
    cover_block<T>(ChannelwiseBlock<T>{block, order == PixelOrder::PrefetchedTiles}, 0);
  }
  activate_pixels(block);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
