// The checked operands of group norm and resizing, and `Path::Common` for both, in plain C++.
#pragma once

#include <algorithm>
#include <cmath>

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/kernels/images.hpp"
#include "kdispatch/plan/group_norm_plan.hpp"
#include "kdispatch/plan/resize_plan.hpp"

namespace kdispatch::detail {

struct GroupNorm : GroupNormProblem {
  Image<const float> x;
  Image<float> y;
  Matrix<const float> gamma;  ///< a row, as is `beta`
  Matrix<const float> beta;
  double epsilon;
  Activator<float> activation;

  Index group_channels() const { return channels / groups; }
  Index pixels() const { return image.height * image.width; }
};

struct Resize : ResizeProblem {
  Image<const float> x;
  Image<float> y;
  bool align_corners;

  Sample row_sample(Index at) const { return sample(image.height, output.height, at); }
  Sample col_sample(Index at) const { return sample(image.width, output.width, at); }

 private:
  /// The source position is kept as a fraction of integers, so no error grows along the axis.
  Sample sample(Index inputs, Index outputs, Index at) const {
    if (mode == Interpolation::Nearest) return {at * inputs / outputs, at * inputs / outputs, 0};
    const Index steps = align_corners ? std::max<Index>(outputs - 1, 1) : 2 * outputs;
    const Index place =
        align_corners ? at * (inputs - 1) : std::max<Index>((2 * at + 1) * inputs - outputs, 0);
    const Index first = place / steps;
    // The two weights add up to exactly 1, so that no blend overflows.
    const float weight = 1 - static_cast<float>(1 - volume(place % steps) / volume(steps));
    if (weight == 0 || first + 1 == inputs) return {first, first, 0.5F};
    return weight < 1 ? Sample{first, first + 1, weight} : Sample{first + 1, first + 1, 0.5F};
  }
};

namespace common {

/// Normalises one group in double precision, which holds the square of any float.
inline void group_norm(const GroupNorm& norm, Index image, Index group) {
  const auto for_each_element = [&](const auto& body) {
    const Index first = group * norm.group_channels();
    for (Index channel = first; channel < first + norm.group_channels(); ++channel) {
      for (Index y = 0; y < norm.image.height; ++y) {
        for (Index x = 0; x < norm.image.width; ++x)
          body(double{norm.x(image, y, x, channel)}, norm.y(image, y, x, channel), channel);
      }
    }
  };
  const double count = volume(norm.group_channels(), norm.pixels());
  double sum = 0;
  for_each_element([&](double x, float& /*y*/, Index /*channel*/) { sum += x; });
  const double mean = sum / count;
  double squares = 0;
  for_each_element(
      [&](double x, float& /*y*/, Index /*channel*/) { squares += (x - mean) * (x - mean); });
  const double scale = 1 / std::sqrt(squares / count + norm.epsilon);
  for_each_element([&](double x, float& y, Index channel) {
    y = activated(
        static_cast<float>((x - mean) * scale * norm.gamma(0, channel) + norm.beta(0, channel)),
        norm.activation);
  });
}

inline void resize(const Resize& resize) {
  const auto blended = [](const Sample& sample, const auto& value) {
    if (sample.first == sample.second) return value(sample.first);
    return value(sample.first) * (1 - sample.weight) + value(sample.second) * sample.weight;
  };
  for (Index image = 0; image < resize.batch; ++image) {
    for (Index y = 0; y < resize.output.height; ++y) {
      const Sample down = resize.row_sample(y);
      for (Index x = 0; x < resize.output.width; ++x) {
        const Sample across = resize.col_sample(x);
        for (Index channel = 0; channel < resize.channels; ++channel) {
          resize.y(image, y, x, channel) = blended(down, [&](Index row) {
            return blended(across, [&](Index col) { return resize.x(image, row, col, channel); });
          });
        }
      }
    }
  }
}

}  // namespace common
}  // namespace kdispatch::detail
