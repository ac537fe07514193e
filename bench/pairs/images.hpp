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

// A signal, against the same one with its padding written out as zeros.
inline void race_long_filter(Index channels, Index groups, Index length, Index taps) {
  const Index padded = length + taps / 2 * 2, outputs = padded - taps + 1;
  const Buffer<float> x(channels * padded, 0), y(channels * outputs, 1);
  const Buffer<float> filter(channels * channels / groups * taps, 2);
  const kd::PackedConvWeights weights = kd::pack_conv_weights(
      kd::view(filter.data(), {channels, channels / groups, 1, taps}), {.groups = groups});
  const auto signal = [&](const Buffer<float>& memory, Index samples) {
    return kd::view(memory.data(), {1, 1, samples, channels}).permuted({0, 3, 1, 2});
  };
  const auto on = [&](Index samples) {
    return [&, samples] {
      kd::conv2d(serial, signal(x, samples), weights, signal(y, outputs),
                 {.padding = {0, (padded - samples) / 2}, .groups = groups});
    };
  };
  race_pair(text(taps, " taps on ", channels, 'x', length, " in ", groups, " groups"),
            "a padded signal", 1.2, on(length), on(padded));
}

// `x` is [channels, height, width]. An image of one row has a filter of one row.
inline void race_few_outputs(std::array<Index, 3> x, Index outputs, Index size, Index stride) {
  const auto [inputs, height, width] = x;
  const kd::HeightWidth filter{height > 1 ? size : 1, size};
  const kd::ConvOptions options{.stride = {height > 1 ? stride : 1, stride}};
  const Index pixels = height * width;
  const Index cols = outputs * filter.height * filter.width;
  const Buffer<float> image(inputs * pixels, 0), taps(inputs * cols, 1), y(pixels * cols, 2);
  const auto raw = kd::view(taps.data(), {inputs, outputs, filter.height, filter.width});
  const auto in_extents = std::array<Index, 4>{1, inputs, height, width};
  const auto out_extents = kd::conv_transpose2d_output_extents(in_extents, raw.extents(), options);
  const auto laid_out = [](float* data, std::array<Index, 4> e, bool planar) {
    return planar ? kd::view(data, {1, e[1], e[2], e[3]})
                  : kd::view(data, {1, e[2], e[3], e[1]}).permuted({0, 3, 1, 2});
  };
  const std::string name = text("transposed ", inputs, 'x', height, 'x', width, " to ", outputs,
                                " k", size, 's', stride);
  const auto race_weights = [&](const char* form, const auto& weights, const auto& matrix) {
    for (const bool planar : {false, true}) {
      const auto in = laid_out(image.data(), in_extents, planar);
      const auto out = laid_out(y.data(), out_extents, planar);
      const auto a = planar ? kd::view(image.data(), {x[0], pixels}).transposed()
                            : kd::view(image.data(), {pixels, x[0]});
      race_pair(
          name + form + (planar ? " planar" : ""), "matmul", 1.5,
          [&] { kd::conv_transpose2d(serial, in, weights, out, options); },
          [&] {
            kd::matmul(serial, a, matrix, kd::view(y.data(), {pixels, cols}));
          });
    }
  };
  const auto matrix = kd::view(taps.data(), {inputs, cols});
  race_weights(" packed", kd::pack_conv_transpose_weights(raw), kd::pack_weights(matrix));
  race_weights(" raw", raw, matrix);
}

inline void report_few_outputs() {
  start_pairs("Transposed convolution to few channels");
  race_few_outputs({1026, 1, 400}, 1, 1024, 256);  // an inverse STFT
  race_few_outputs({1026, 1, 8}, 1, 1024, 256);
  race_few_outputs({1026, 1, 60}, 2, 1024, 256);
  race_few_outputs({514, 1, 2000}, 2, 512, 128);
  race_few_outputs({512, 1, 4000}, 1, 16, 8);  // the decoder of a source separator
  race_few_outputs({256, 1, 4096}, 1, 16, 8);
  race_few_outputs({64, 1, 16000}, 1, 32, 16);
  race_few_outputs({128, 1, 3000}, 3, 40, 20);
  race_few_outputs({256, 32, 32}, 3, 16, 8);  // the head of a segmentation network
  race_few_outputs({32, 40, 40}, 1, 16, 8);
  race_few_outputs({768, 14, 14}, 3, 16, 16);  // from a vision transformer's patches to pixels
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
  race_long_filter(768, 16, 149, 128);  // wav2vec2's positions, for 3 s
  race_long_filter(768, 16, 499, 128);
  race_long_filter(256, 1, 100, 31);
}

}  // namespace bench
