// The ops between convolutions. Each contestant takes the layouts that the case allows.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

using Place = std::array<Index, 4>;  // item, channel, row, column

// [batch, channels / block, height, width, block]: 1 is planar, and all the channels channels-last.
struct BlockedImage {
  BlockedImage(const Place& sizes, std::uint32_t operand)
      : extents(sizes.begin(), sizes.end()),
        values(sizes[0] * sizes[1] * sizes[2] * sizes[3], operand) {}

  float operator()(const Place& at) const {
    const Index plane = at[0] * extents[1] + at[1];
    return values[image_offset(plane, at[2] * extents[3] + at[3], extents[2] * extents[3], block)];
  }

  std::vector<Index> extents;
  Buffer<float> values;
  Index block = 1;
};

class ImageWorkload : public Workload {
 public:
  void poison_output() final { y.values.poison(); }

  Errors errors() const final {
    if (y.values.count_finite() != y.values.size()) return Errors::incomplete();
    const std::vector<Index>& e = y.extents;
    Errors errors;
    for (const Index i : sample_positions(y.values.size(), 64)) {
      const Place at{i / (e[1] * e[2] * e[3]), i / (e[2] * e[3]) % e[1], i / e[3] % e[2], i % e[3]};
      errors.add(y(at), expected(at), tolerance);
    }
    return errors;
  }

  void use_planes() { x.block = y.block = 1; }
  void use_channels_last() { x.block = x.extents[1], y.block = y.extents[1]; }
  // In place of channels-last, as between the layers of a peer that has blocks of a vector.
  bool try_vector_blocks() {
    const Index lanes = __builtin_cpu_supports("avx512f") ? 16 : 8;
    if (planar || x.extents[1] % lanes != 0) return false;
    x.block = y.block = lanes;
    return true;
  }

  const bool planar;
  BlockedImage x, y;

 protected:
  ImageWorkload(const Case& spec, Index channels, Index height, Index width)
      : planar(spec.flag("planar")),
        x({spec.integer("batch"), spec.integer("channels"), spec.integer("height"),
           spec.integer("width")},
          0),
        y({spec.integer("batch"), channels, height, width}, 3) {
    planar ? use_planes() : use_channels_last();
  }

 private:
  static constexpr double tolerance = 1e-3;  // PyTorch finds a bilinear sample's place in floats
  virtual double expected(const Place& at) const = 0;
};

// With a bias. An image of one row has a filter of one row.
struct TransposedWorkload final : ImageWorkload {
  explicit TransposedWorkload(const Case& spec)
      : ImageWorkload(spec, spec.integer("outputs"), spec.integer("out_height"),
                      spec.integer("out_width")),
        window(pair(spec, "filter", 1)),
        stride(pair(spec, "stride", 1)),
        padding(pair(spec, "padding", 0)),
        output_padding(pair(spec, "output_padding", 0)),
        filter({x.extents[1], y.extents[1], window[0], window[1]}, 1),
        bias(y.extents[1], 2) {}

  const std::vector<Index> window, stride, padding, output_padding;
  const BlockedImage filter;
  const Buffer<float> bias;

 private:
  static std::vector<Index> pair(const Case& spec, const char* key, Index for_one_row) {
    return {spec.integer("height") > 1 ? spec.integer(key) : for_one_row, spec.integer(key)};
  }

  double expected(const Place& at) const override {
    double sum = bias[at[1]];
    for (Index tap = 0; tap < window[0] * window[1]; ++tap) {
      const Index row = at[2] + padding[0] - tap / window[1];
      const Index column = at[3] + padding[1] - tap % window[1];
      if (row < 0 || row % stride[0] != 0 || row / stride[0] >= x.extents[2]) continue;
      if (column < 0 || column % stride[1] != 0 || column / stride[1] >= x.extents[3]) continue;
      for (Index in = 0; in < x.extents[1]; ++in) {
        sum += double{x({at[0], in, row / stride[0], column / stride[1]})} *
               filter({in, at[1], tap / window[1], tap % window[1]});
      }
    }
    return sum;
  }
};

struct GroupNormWorkload final : ImageWorkload {
  explicit GroupNormWorkload(const Case& spec)
      : ImageWorkload(spec, spec.integer("channels"), spec.integer("height"),
                      spec.integer("width")),
        groups(spec.integer("groups")),
        gamma(x.extents[1], 1),
        beta(x.extents[1], 2) {}

  static constexpr float epsilon = 1e-5F;
  const Index groups;
  const Buffer<float> gamma, beta;

 private:
  double expected(const Place& at) const override {
    const Index size = x.extents[1] / groups, pixels = x.extents[2] * x.extents[3];
    double sum = 0, squares = 0;
    for (Index i = 0; i < size * pixels; ++i) {
      const double value = x({at[0], at[1] / size * size + i % size, 0, i / size});
      sum += value, squares += value * value;
    }
    const double mean = sum / double(size * pixels);
    const double variance = squares / double(size * pixels) - mean * mean;
    return (x(at) - mean) / std::sqrt(variance + epsilon) * gamma[at[1]] + beta[at[1]];
  }
};

// Nearest must enlarge by whole factors: the peers round its places otherwise than PyTorch.
struct ResizeWorkload final : ImageWorkload {
  explicit ResizeWorkload(const Case& spec)
      : ImageWorkload(spec, spec.integer("channels"), spec.integer("out_height"),
                      spec.integer("out_width")),
        bilinear(spec.text("mode") == "bilinear") {}

  const bool bilinear;

 private:
  double expected(const Place& at) const override {
    const auto place = [&](std::size_t axis) {
      const auto last = double(x.extents[axis] - 1);
      const double scale = (last + 1) / double(y.extents[axis]);
      const Index nearest = at[axis] * x.extents[axis] / y.extents[axis];
      return bilinear ? std::clamp((double(at[axis]) + 0.5) * scale - 0.5, 0.0, last)
                      : double(nearest);
    };
    const double row = place(2), column = place(3);
    const auto along = [&](double line) {
      return std::lerp(x({at[0], at[1], Index(line), Index(column)}),
                       x({at[0], at[1], Index(line), Index(std::ceil(column))}),
                       column - std::floor(column));
    };
    return std::lerp(along(row), along(std::ceil(row)), row - std::floor(row));
  }
};

// Calls `run(workload)` with that of the case's family.
template <class Run>
void with_image_workload(const Case& spec, Run run) {
  const auto with = [&](auto workload) { run(workload); };
  if (spec.text("family") == "transposed") with(TransposedWorkload(spec));
  if (spec.text("family") == "group-norm") with(GroupNormWorkload(spec));
  if (spec.text("family") == "resize") with(ResizeWorkload(spec));
}

}  // namespace bench
