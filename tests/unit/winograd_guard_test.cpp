// Whatever an image holds, an output's error must be small against the terms under its own filter.
#include <gtest/gtest.h>

#include <cfenv>
#include <functional>
#include <kdispatch/kdispatch.hpp>

#include "support/configs.hpp"
#include "support/conv_case.hpp"

namespace winograd_guard_test {

namespace kd = kdispatch;
using namespace support;

class WinogradGuard : public testing::Test {
 protected:
  static constexpr Index channels = 36;
  static constexpr Index side = 19;

  /// Replaces each input by `change(value, channel, row, col)`.
  void edit(const std::function<double(double, Index, Index, Index)>& change) const {
    Index at = 0;
    for_each_element(x.view, [&](float& value) {
      value = static_cast<float>(
          change(value, at / (side * side) % channels, at / side % side, at % side));
      ++at;
    });
  }

  void draw_anew(double scale) {
    edit([&](double, Index, Index, Index) { return scale * random.real(); });
  }

  template <class Weights>
  Values run(const kd::Config& config, const Weights& weights, Index padding) const {
    const Index out = side + 2 * padding - 2;
    std::vector<float> y(2 * channels * out * out);
    kd::conv2d(kd::RuntimeDispatcher{config}, x.view, weights, kd::view(y, {2, channels, out, out}),
               {.padding = padding});
    return {y.begin(), y.end()};
  }

  /// The sum over an output's terms, and over their magnitudes.
  std::pair<double, double> sums_at(Index at, Index padding) const {
    const Index out = side + 2 * padding - 2;
    std::pair<double, double> sums{};
    for (Index tap = 0; tap < 9; ++tap) {
      const Index row = at / out % out + tap / 3 - padding;
      const Index col = at % out + tap % 3 - padding;
      for (Index i = 0; i < channels && std::min(row, col) >= 0 && std::max(row, col) < side; ++i) {
        const double term = double{x.view(at / (out * out * channels), i, row, col)} *
                            w.view(at / (out * out) % channels, i, tap / 3, tap % 3);
        sums.first += term;
        sums.second += std::abs(term);
      }
    }
    return sums;
  }

  /// Packed weights, and those that were saved and loaded, on one thread and on all.
  testing::AssertionResult is_right(Index padding = 1) const {
    const kd::PackedConvWeights packed = kd::pack_conv_weights(w.view);
    const auto loaded = kd::load_weights<kd::PackedConvWeights>(kd::save_weights(packed));
    const std::array results{run(serial, packed, padding),
                             run({.kernel = finely_cut, .path = kd::Path::Tiled}, loaded, padding)};
    for (Index at = 0; at < std::ssize(results[0]); ++at) {
      const auto [sum, magnitude] = sums_at(at, padding);
      for (const Values& found : results) {
        if (found[at] == sum || std::abs(found[at] - sum) <= 2e-5 * magnitude) continue;
        return testing::AssertionFailure()
               << "output " << at << " is " << found[at] << ", expected " << sum;
      }
    }
    return testing::AssertionSuccess();
  }

  bool takes_winograd() const {
    return !same_bits(run(serial, kd::pack_conv_weights(w.view), 1), run(serial, w.view, 1));
  }

  static constexpr kd::Config serial{.path = kd::Path::Tiled, .max_threads = 1};
  Random random{1};
  const Image x{random, {2, channels, side, side}, true, Storage::Dense, Fill::Reals};
  const Image w{random, {channels, channels, 3, 3}, false, Storage::Dense, Fill::Reals};
};

TEST_F(WinogradGuard, LetsOrdinaryImagesOfAnyScalePass) {
  for (const double scale : {1e-20, 1e-6, 1.0, 1e15}) {
    draw_anew(scale);
    EXPECT_TRUE(takes_winograd()) << scale;
    // Half of the values are 0 after a ReLU, and so is a pixel here and there.
    edit([](double value, Index, Index row, Index col) {
      return row % 5 == 2 && col % 5 == 2 ? 0 : std::max(value, 0.0);
    });
    EXPECT_TRUE(takes_winograd()) << scale;
    EXPECT_TRUE(is_right()) << scale;
  }
}

TEST_F(WinogradGuard, KeepsAMarkFromItsNeighboursAtAnyScale) {
  for (const double scale : {1e-20, 1e-6, 1e3}) {
    for (const double ratio : {40.0, 3e3, 1e8}) {
      const Index mark_row = random.between(0, side - 1);
      const Index mark_col = random.between(0, side - 1);
      const Index marked_channels = random.among({Index{1}, channels});
      draw_anew(scale);
      edit([&](double value, Index channel, Index row, Index col) {
        return row == mark_row && col == mark_col && channel >= channels - marked_channels
                   ? -scale * ratio
                   : value;
      });
      EXPECT_TRUE(is_right()) << scale << ' ' << ratio;
    }
  }
}

TEST_F(WinogradGuard, KeepsDarkAreasAndWidePaddingDark) {
  EXPECT_TRUE(is_right(3));
  for (const double dark : {1e-5, 0.0}) {
    draw_anew(1);
    edit([&](double value, Index, Index, Index col) { return col > 9 ? dark * value : value; });
    EXPECT_TRUE(is_right()) << dark;
  }
  draw_anew(1);
  edit([](double value, Index, Index row, Index) { return value * std::pow(20.0, -row); });
  EXPECT_TRUE(is_right());
}

// As where a batch norm is folded in: the first channel is huge, and its weights are tiny.
TEST_F(WinogradGuard, WeighsEachChannelByItsWeights) {
  for_each_element(w.view.select(1, 0), [](float& weight) { weight *= 1e-7F; });
  edit(
      [](double value, Index channel, Index, Index) { return channel == 0 ? 1e7 * value : value; });
  EXPECT_TRUE(takes_winograd());
  x.view(1, 5, 9, 9) = 1e6F;
  EXPECT_TRUE(is_right());
}

// Training leaves some outputs and some input channels with weights near 0, of no common size.
TEST_F(WinogradGuard, LetsAFilterWithDeadChannelsPass) {
  for_each_element(w.view.select(0, 4), [](float& weight) { weight *= 1e-8F; });
  for_each_element(w.view.select(1, 7),
                   [&](float& weight) { weight = 1e-14F * static_cast<float>(random.real()); });
  fill(w.view.select(0, 5), 0);
  fill(w.view.select(1, 8), 0);
  EXPECT_TRUE(takes_winograd());
  EXPECT_TRUE(is_right());
}

TEST_F(WinogradGuard, SeesAMarkBehindLargeValuesThatOutputsIgnore) {
  const Values dense = values_of(w.view);
  const auto mark_behind = [&](const auto& clear_weights, Index large_channels, double large) {
    assign(w.view, dense);
    clear_weights();
    draw_anew(1e-3);
    edit([&](double value, Index channel, Index row, Index col) {
      return channel < large_channels ? large : row == 9 && col == 9 ? -255 : value;
    });
    return is_right();
  };
  const auto block = [&](Index first_output, Index outputs, Index first_input, Index inputs) {
    fill(w.view.slice(0, first_output, outputs).slice(1, first_input, inputs), 0);
  };
  constexpr Index half = channels / 2;
  EXPECT_TRUE(mark_behind([&] { block(1, channels - 1, 0, 1); }, 1, 3000));
  EXPECT_TRUE(mark_behind([&] { block(channels - 1, 1, 0, 1); }, 1, 3000));
  EXPECT_TRUE(mark_behind([&] { block(0, channels, 0, 1); }, 1, 1e19));
  EXPECT_TRUE(
      mark_behind([&] { block(0, half, half, half), block(half, half, 0, half); }, half, 100));
  draw_anew(1);
  assign(w.view, dense);
  block(1, channels - 1, 0, 1);
  EXPECT_TRUE(takes_winograd()) << "an ignored channel of ordinary values does no harm";

  // A filter of one row, padded to three.
  for (const Index row : {0, 2}) fill(w.view.select(2, row), 0);
  edit([](double value, Index, Index row, Index) { return row % 2 == 0 ? -255 : 1e-3 * value; });
  EXPECT_TRUE(is_right());
}

TEST_F(WinogradGuard, BearsTheEndsOfTheRange) {
  // A channel without weights may hold anything, and raises no flag.
  fill(w.view.select(1, 3), 0);
  edit([](double value, Index channel, Index, Index) {
    return channel == 3 ? 3e38 * value : value;
  });
  const kd::PackedConvWeights packed = kd::pack_conv_weights(w.view);
  std::feclearexcept(FE_ALL_EXCEPT);
  run(serial, packed, 1);
  EXPECT_EQ(std::fetestexcept(FE_INVALID | FE_OVERFLOW), 0);
  EXPECT_TRUE(is_right());

  for_each_element(w.view, [](float& weight) { weight *= 1e8F; });
  draw_anew(1e-42);
  EXPECT_TRUE(is_right());
  for (const float weight : {3e38F, std::numeric_limits<float>::infinity()}) {
    w.view(2, 7, 0, 0) = weight;
    draw_anew(1e-3);
    EXPECT_TRUE(is_right()) << weight;
  }
}

}  // namespace winograd_guard_test
