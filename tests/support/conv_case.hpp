// A convolution's operands in any layout, and its result in double precision.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include "support/checks.hpp"
#include "support/reference.hpp"

namespace support {

/// [batch, channels, height, width], stored as `storage` in either order of the axes.
class Image {
 public:
  Image(Random& random, const Extents<4>& e, bool channels_last, Storage storage, Fill contents)
      : tensor(random, channels_last ? Extents<4>{e[0], e[2], e[3], e[1]} : e, storage, contents),
        view(channels_last ? tensor.view().permuted({0, 3, 1, 2}) : tensor.view()) {}

  /// Dense channels-last half of the time.
  template <class Storages>
  static Image any(Random& random, const Extents<4>& extents, const Storages& storages) {
    const bool channels_last = !random.one_in(3);
    const Storage storage = random.one_in(3) ? random.among(storages) : Storage::Dense;
    return {random, extents, channels_last, storage, Fill::Reals};
  }

  const Tensor<float, 4> tensor;
  const kdispatch::View<float, 4> view;
};

inline Extents<4> output_extents(const kdispatch::ConvProblem& p) {
  const Index height = p.image.height + p.padding.top + p.padding.bottom;
  const Index width = p.image.width + p.padding.left + p.padding.right;
  return {p.batch, p.out_channels,
          (height - (p.filter.height - 1) * p.dilation.height - 1) / p.stride.height + 1,
          (width - (p.filter.width - 1) * p.dilation.width - 1) / p.stride.width + 1};
}

enum class Residual : std::uint8_t { None, Separate, InPlace };

/// Draws the layouts, and unless `bare` a bias, a residual and an activation.
class ConvCase {
 public:
  ConvCase(Random& random, const kdispatch::ConvProblem& p, bool bare = false)
      : problem(p),
        x(Image::any(random, {p.batch, p.in_channels, p.image.height, p.image.width},
                     input_storages)),
        w(Image::any(random,
                     {p.out_channels, p.in_channels / p.groups, p.filter.height, p.filter.width},
                     input_storages)),
        y(Image::any(random, output_extents(p), output_storages)),
        residual(Image::any(random, output_extents(p), input_storages)),
        bias(random, {p.out_channels}, random.among(input_storages)),
        options{p.stride, p.padding, p.dilation, p.groups} {
    if (!bare) {
      if (!random.one_in(3)) options.bias = bias.input();
      mode_ = random.among({Residual::None, Residual::Separate, Residual::InPlace});
      if (mode_ != Residual::None)
        options.residual = (mode_ == Residual::InPlace ? y : residual).view;
      options.activation = random.among(activations);
    }
    compute_reference();
  }

  void reset_output() const {
    if (mode_ == Residual::InPlace) return assign(y.view, values_of(residual.view));
    fill(y.view, std::numeric_limits<float>::quiet_NaN());
  }

  template <class Weights>
  Values run(const kdispatch::Config& config, const Weights& weights) const {
    reset_output();
    kdispatch::conv2d(kdispatch::RuntimeDispatcher{config}, x.view, weights, y.view, options);
    EXPECT_TRUE(y.tensor.gaps_untouched());
    return values_of(y.view);
  }

  /// The largest error, each as a share of the sum of its terms' magnitudes plus `floor`.
  double error(const Values& found, double floor = 1) const {
    double worst = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!std::isfinite(found[i])) return INFINITY;
      worst = std::max(worst, std::abs(found[i] - expected_[i]) / (magnitudes_[i] + floor));
    }
    return worst;
  }

  /// Call it again after changing an operand.
  void compute_reference() {
    magnitudes_.clear();
    const kdispatch::ConvProblem& p = problem;
    const Values pixels = values_of(x.view.permuted({0, 2, 3, 1}));
    const Values taps = values_of(w.view.permuted({0, 2, 3, 1}));
    const auto [batch, outputs, rows, cols] = y.view.extents();
    const Index inputs = p.in_channels / p.groups;
    const Index area = p.filter.height * p.filter.width;
    expected_ = mode_ == Residual::None ? Values(y.view.size()) : values_of(residual.view);
    for (Index at = 0; at < batch * outputs * rows * cols; ++at) {
      const Index item = at / (outputs * rows * cols);
      const Index output = at / (rows * cols) % outputs;
      const Index first = output / (outputs / p.groups) * inputs;
      double sum = expected_[at] + (options.bias ? bias.view()(output) : 0);
      double magnitude = 0;
      for (Index tap = 0; tap < area; ++tap) {
        const Index row = at / cols % rows * p.stride.height - p.padding.top +
                          tap / p.filter.width * p.dilation.height;
        const Index col =
            at % cols * p.stride.width - p.padding.left + tap % p.filter.width * p.dilation.width;
        if (row < 0 || row >= p.image.height || col < 0 || col >= p.image.width) continue;
        const Index pixel = ((item * p.image.height + row) * p.image.width + col) * p.in_channels;
        for (Index i = 0; i < inputs; ++i) {
          const double term = pixels[pixel + first + i] * taps[(output * area + tap) * inputs + i];
          sum += term;
          magnitude += std::abs(term);
        }
      }
      expected_[at] = reference::activate(sum, options.activation);
      magnitudes_.push_back(magnitude);
    }
  }

  const kdispatch::ConvProblem problem;
  const Image x, w, y, residual;
  const Tensor<float, 1> bias;
  kdispatch::ConvOptions options;

 private:
  Residual mode_ = Residual::None;
  Values expected_;
  Values magnitudes_;
};

}  // namespace support
