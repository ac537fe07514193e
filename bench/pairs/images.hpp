#pragma once

#include "pairs/pair.hpp"

namespace bench {

inline kd::View<float, 4> images(const Buffer<float>& memory, Index batch, Index channels,
                                 Index side, bool planar) {
  if (planar) return kd::view(memory.data(), {batch, channels, side, side});
  return kd::view(memory.data(), {batch, side, side, channels}).permuted({0, 3, 1, 2});
}

// The same pixels as one image, and as a batch of small ones.
inline void race_global_pooling(Index channels, Index side, bool planar) {
  constexpr Index small = 16;
  const Index batch = side * side / (small * small);
  const Buffer<float> x(channels * side * side, 0), y(batch * channels, 1);
  const auto race_op = [&](const char* op, const auto& pool) {
    const auto on = [&](Index count, Index size) {
      return [&, count, size] {
        pool(images(x, count, channels, size, planar), images(y, count, channels, 1, planar));
      };
    };
    race_pair(text(op, " over ", channels, 'x', side, 'x', side, planar ? " planar" : ""),
              "windows of 16x16", 1.3, on(1, side), on(batch, small));
  };
  race_op("average", [](const auto& in, const auto& out) { kd::average_pool2d(serial, in, out); });
  race_op("max", [](const auto& in, const auto& out) { kd::max_pool2d(serial, in, out); });
}

inline void race_planar_depthwise(Index channels, Index side, Index filter, Index stride) {
  const Index out_side = (side - 1) / stride + 1;
  const Buffer<float> x(channels * side * side, 0), taps(channels * filter * filter, 1);
  const Buffer<float> y(channels * out_side * out_side, 2);
  const kd::ConvOptions options{.stride = stride, .padding = filter / 2, .groups = channels};
  const kd::PackedConvWeights weights =
      kd::pack_conv_weights(kd::view(taps.data(), {channels, 1, filter, filter}), options);
  const auto on = [&](bool planar) {
    return [&, planar] {
      kd::conv2d(serial, images(x, 1, channels, side, planar), weights,
                 images(y, 1, channels, out_side, planar), options);
    };
  };
  race_pair(text("planar depthwise ", channels, 'x', side, 'x', side, ' ', filter, 'x', filter, 's',
                 stride),
            "channels-last", 1.4, on(true), on(false));
}

inline void report_images() {
  start_pairs("Images");
  for (const bool planar : {false, true}) {
    race_global_pooling(64, 128, planar);
    race_global_pooling(16, 256, planar);
  }
  for (const Index stride : {1, 2}) {
    race_planar_depthwise(32, 112, 3, stride);
    race_planar_depthwise(144, 56, 3, stride);
    race_planar_depthwise(240, 28, 5, stride);
    race_planar_depthwise(576, 14, 3, stride);
  }
}

}  // namespace bench
