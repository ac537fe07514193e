// A square convolution with a bias, padded by half its filter.
#pragma once

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

// Channels lie together in blocks: [batch, channels / block, height, width, block] for an image,
// and [out / block, in / block, height, width, in block, out block] for the filter. A block of 1 is
// channels-first, and one of all the channels is channels-last.
struct ChannelBlocks {
  Index input, output, filter_in = 1, filter_out = 1;
};

struct ConvWorkload final : Workload {
  explicit ConvWorkload(const Case& spec)
      : batch(spec.integer("batch")),
        inputs(spec.integer("inputs")),
        outputs(spec.integer("outputs")),
        groups(spec.integer("groups")),
        size(spec.integer("size")),
        filter_size(spec.integer("filter")),
        stride(spec.integer("stride")),
        padding(filter_size / 2),
        out_size((size + 2 * padding - filter_size) / stride + 1),
        blocks{.input = inputs, .output = outputs},
        x(batch * inputs * size * size, 0),
        filter(outputs * (inputs / groups) * filter_size * filter_size, 1),
        bias(outputs, 2),
        y(batch * outputs * out_size * out_size, 3) {}

  void poison_output() override { y.poison(); }

  Errors errors() const override {
    if (y.count_finite() != y.size()) return Errors::incomplete();
    const Index pixels = out_size * out_size;
    Errors errors;
    for (const Index position : sample_positions(y.size(), 256)) {
      const Index item = position / (outputs * pixels), channel = position / pixels % outputs;
      add_error(errors, item, channel, position % pixels);
    }
    return errors;
  }

  const Index batch, inputs, outputs, groups, size, filter_size, stride, padding, out_size;
  ChannelBlocks blocks;  // each contestant takes the layouts that suit it
  Buffer<float> x, filter, bias, y;

 private:
  float weight(Index out, Index in, Index tap) const {
    const Index in_blocks = inputs / groups / blocks.filter_in;
    const Index block = out / blocks.filter_out * in_blocks + in / blocks.filter_in;
    const Index row = (block * filter_size * filter_size + tap) * blocks.filter_in;
    return filter[(row + in % blocks.filter_in) * blocks.filter_out + out % blocks.filter_out];
  }

  void add_error(Errors& errors, Index item, Index channel, Index pixel) const {
    const double tolerance = 2e-5;  // leaves room for Winograd
    const Index first_plane = item * inputs + channel / (outputs / groups) * (inputs / groups);
    double sum = bias[channel], magnitude = std::abs(sum);
    for (Index tap = 0; tap < filter_size * filter_size; ++tap) {
      const Index row = pixel / out_size * stride - padding + tap / filter_size;
      const Index column = pixel % out_size * stride - padding + tap % filter_size;
      if (row < 0 || row >= size || column < 0 || column >= size) continue;
      for (Index in = 0; in < inputs / groups; ++in) {
        const Index at =
            image_offset(first_plane + in, row * size + column, size * size, blocks.input);
        const double product = double{x[at]} * weight(channel, in, tap);
        sum += product;
        magnitude += std::abs(product);
      }
    }
    const Index at =
        image_offset(item * outputs + channel, pixel, out_size * out_size, blocks.output);
    errors.add(y[at], sum, tolerance * magnitude);
  }
};

}  // namespace bench
