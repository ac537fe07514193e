#pragma once

#include "differential/slide.hpp"

namespace differential {

/// A maximum is exact. An average of k values is within k + 2 roundings of the average of |x|.
template <bool Averages>
Problem draw_pool(Draw& draw) {
  Random& random = draw.random;
  Slide slide{.window = {random.between(1, 5), random.between(1, 5)},
              .stride = {random.between(1, 3), random.between(1, 3)}};
  const bool large = random.one_in(10);
  if (large) slide.window = {random.between(8, 40), random.between(130, 140)};
  const auto pad = [&](Index window) { return random.between(0, std::min<Index>(window - 1, 4)); };
  if (random.one_in(2)) {
    slide.padding = {pad(slide.window.height), pad(slide.window.width), pad(slide.window.height),
                     pad(slide.window.width)};
  }
  const kd::HeightWidth size = slide.draw_image(draw, large ? 1 : 12);
  const auto x = draw.image("x", {random.between(1, 2), draw.extent(70), size.height, size.width});
  const bool ceil_mode = random.one_in(3);
  Extents<4> out = slide.output(x.extents(), x.extent(1));
  // PyTorch's rule: round up, unless the last window would then start past the image.
  const auto round_up = [](Index& count, Index image, Index window, Index stride, Index before,
                           Index after) {
    if ((image + before + after - window) % stride != 0 && count * stride < image + before) ++count;
  };
  if (ceil_mode) {
    round_up(out[2], size.height, slide.window.height, slide.stride.height, slide.padding.top,
             slide.padding.bottom);
    round_up(out[3], size.width, slide.window.width, slide.stride.width, slide.padding.left,
             slide.padding.right);
  }
  const auto y = draw.image("y", out);
  draw.season(x);
  if (const double factor = draw.extreme_size<float>(); factor > 1)
    for_each_element(x,
                     [&](float& value) { value = static_cast<float>(factor * std::abs(value)); });
  const kd::PoolOptions options{slide.window, slide.stride, slide.padding, random.one_in(2),
                                ceil_mode};
  draw.note("count_padding", options.count_padding);
  draw.note("ceil_mode", ceil_mode);

  Values expected(y.size());
  Values bound(y.size());
  for (Index i = 0; i < y.size(); ++i) {
    const Extents<4> at = place_of(i, y.extents());
    double sum = 0;
    double magnitude = 0;
    double top = -infinity;
    Index count = 0;
    slide.for_each_tap(x.extents(), at, [&](Index /*tap*/, Index pixel) {
      const double value = x(at[0], at[1], pixel / size.width, pixel % size.width);
      sum += value, magnitude += std::abs(value), ++count;
      if (value > top || std::isnan(value)) top = value;
    });
    if (options.count_padding) {
      const kd::Padding& sides = slide.padding;
      count = std::min(slide.window.height,
                       size.height + sides.top + sides.bottom - at[2] * slide.stride.height) *
              std::min(slide.window.width,
                       size.width + sides.left + sides.right - at[3] * slide.stride.width);
    }
    expected[i] = Averages ? sum / count : top;
    bound[i] = Averages ? rounding(count + 2, magnitude / count) : 0;
  }
  draw.expect(y, expected, bound);
  return draw.finish(Averages ? "average_pool2d" : "max_pool2d", [=](const auto& on) {
    Averages ? kd::average_pool2d(on, x, y, options) : kd::max_pool2d(on, x, y, options);
  });
}

}  // namespace differential
