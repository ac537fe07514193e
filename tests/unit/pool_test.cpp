#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <numeric>

#include "support/configs.hpp"
#include "support/conv_case.hpp"

namespace kd = kdispatch;
using namespace support;

namespace pool_test {

/// Applies `reduce` to the real pixels of each window.
template <class Reduce>
Values pooled(const kd::View<float, 4>& x, const kd::ConvProblem& p, Reduce reduce) {
  const auto [batch, channels, rows, cols] = output_extents(p);
  Values out;
  for (Index at = 0; at < batch * channels * rows * cols; ++at) {
    const Index plane = at / (rows * cols);
    const Index top = at / cols % rows * p.stride.height - p.padding.top;
    const Index left = at % cols * p.stride.width - p.padding.left;
    Values window;
    for (Index row = top; row < top + p.filter.height; ++row) {
      for (Index col = left; col < left + p.filter.width; ++col) {
        if (row < 0 || row >= p.image.height || col < 0 || col >= p.image.width) continue;
        window.push_back(x(plane / channels, plane % channels, row, col));
      }
    }
    out.push_back(reduce(window));
  }
  return out;
}

double maximum(const Values& window) {
  if (std::ranges::any_of(window, [](double x) { return std::isnan(x); })) return NAN;
  return std::ranges::max(window);
}

/// `p` describes the pooling as the convolution of the same geometry.
void check_every_way(Random& random, const kd::ConvProblem& p, const kd::PoolOptions& options) {
  SCOPED_TRACE(printed(p));
  const Image x =
      Image::any(random, {p.batch, p.in_channels, p.image.height, p.image.width}, input_storages);
  const Image y = Image::any(random, output_extents(p), output_storages);
  ASSERT_EQ(kd::pool2d_output_extents(x.view.extents(), options), y.view.extents());
  const Index rarity = random.among<Index>({2, 20, huge});
  for_each_element(x.view, [&](float& value) {
    if (random.one_in(rarity)) value = random.one_in(8) ? NAN : -INFINITY;
  });
  const Values maxima = pooled(x.view, p, maximum);
  const Values averages = pooled(x.view, p, [&](const Values& window) {
    const Index count =
        options.count_padding ? p.filter.height * p.filter.width : std::ssize(window);
    return std::accumulate(window.begin(), window.end(), 0.0) / static_cast<double>(count);
  });
  for (const kd::Config& config : path_configs()) {
    fill(y.view, 99);
    kd::max_pool2d(kd::RuntimeDispatcher{config}, x.view, y.view, options);
    ASSERT_TRUE(near(values_of(y.view), maxima, 0)) << config;
    fill(y.view, 99);
    kd::average_pool2d(kd::RuntimeDispatcher{config}, x.view, y.view, options);
    ASSERT_TRUE(near(values_of(y.view), averages, 1e-6)) << config;
    ASSERT_TRUE(y.tensor.gaps_untouched()) << config;
  }
}

TEST(Pool, RandomProblemsMatchTheReference) {
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Random random(seed);
    const Index channels = random.between(0, 40);
    const Index height = random.between(1, 4);
    const Index width = random.between(1, 4);
    const Index most = seed % 30 == 0 ? 60 : 10;
    const auto below = [&](Index limit) { return random.between(0, limit - 1); };
    const kd::ConvProblem p{seed % 50 == 1 ? 0 : random.between(1, 2),
                            channels,
                            channels,
                            {height + below(most), width + below(most)},
                            {height, width},
                            {1 + below(3), 1 + below(3)},
                            {below(height), below(width), below(height), below(width)}};
    check_every_way(random, p, {p.filter, p.stride, p.padding, random.one_in(2)});
  }
}

TEST(Pool, TheWindowDefaultsToTheImageAndTheStrideToTheWindow) {
  Random random(1);
  for (int layouts = 0; layouts < 6; ++layouts) {
    check_every_way(random, {2, 70, 70, {7, 9}, {7, 9}}, {});
    check_every_way(random, {1, 9, 9, {90, 80}, {90, 80}}, {});
    check_every_way(random, {2, 5, 5, {7, 9}, {3, 2}, {3, 2}}, {.window = {3, 2}});
  }
}

TEST(Pool, CeilModeKeepsEachWindowThatStartsInTheImageOrBeforeIt) {
  const auto width = [](Index image, Index window, Index stride, Index padding) {
    return kd::pool2d_output_extents(
        {1, 1, image, image},
        {.window = window, .stride = stride, .padding = padding, .ceil_mode = true})[3];
  };
  EXPECT_EQ(width(6, 3, 2, 0), 3);
  EXPECT_EQ(width(5, 2, 2, 1), 3);  // a fourth would start in the padding
  EXPECT_EQ(width(2, 3, 2, 0), 1);  // it overhangs by less than a stride
  EXPECT_TRUE(refuses([&] { width(1, 3, 2, 0); }, {"larger than the padded image"}));
}

TEST(Pool, BadInputLeavesTheOutputUntouched) {
  Random random(2);
  const Tensor<float, 4> x(random, {1, 3, 4, 4});
  const Tensor<float, 4> y(random, {1, 3, 2, 2});
  const Values before = y.values();
  const auto refused = [&](const kd::PoolOptions& options, std::string_view phrase) {
    EXPECT_TRUE(
        refuses([&] { kd::max_pool2d(x.view(), y.view(), options); }, {"max_pool2d", phrase}));
    EXPECT_TRUE(refuses([&] { kd::average_pool2d(x.view(), y.view(), options); },
                        {"average_pool2d", phrase}));
    EXPECT_TRUE(holds(y, before));
  };
  refused({.window = 0}, "window is 0x0");
  refused({.window = 2, .stride = 0}, "stride is 0x0");
  refused({.window = 5}, "larger than the padded image");
  refused({.window = 2, .padding = 2}, "padding alone");
  refused({}, "1, 3, 1, 1");
}

}  // namespace pool_test
