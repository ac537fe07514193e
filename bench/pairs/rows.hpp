#pragma once

#include "pairs/pair.hpp"

namespace bench {

inline void report_elementwise() {
  start_pairs("Elementwise work on permuted memory");
  for (const auto& [side, depth] : {std::pair<Index, Index>{28, 64}, {112, 64}, {224, 3}}) {
    const Index size = side * side * depth;
    const Buffer<float> x(size, 0), y(size, 1);
    const Buffer<kd::bfloat16> narrow(size, 2, [](Index) { return kd::bfloat16{}; });
    const auto flat = [&](auto* data) { return kd::view(data, {size}); };
    const auto image = [&, side = side, depth = depth](auto* data) {
      return kd::view(data, {1, side, side, depth}).permuted({0, 3, 1, 2});
    };
    const std::string shape = text(" on channels-last ", depth, 'x', side, 'x', side);
    const auto race_views = [&](const char* op, const auto& call) {
      race_pair(
          op + shape, "flat", 1.1, [&] { call(image); }, [&] { call(flat); });
    };
    race_views("activate", [&](const auto& of) {
      kd::activate(serial, of(x.data()), of(y.data()), kd::Activation::Relu);
    });
    race_views("add",
               [&](const auto& of) { kd::add(serial, of(x.data()), of(y.data()), of(y.data())); });
    race_views("convert",
               [&](const auto& of) { kd::convert(serial, of(x.data()), of(narrow.data())); });
  }
}

inline void report_causal_conv() {
  start_pairs("A causal convolution of 4 taps with SiLU");
  for (const auto& shape :
       {std::pair<Index, Index>{512, 6144}, {512, 1792}, {64, 6144}, {1, 6144}}) {
    const Index tokens = shape.first, channels = shape.second;
    const Buffer<float> in(tokens * channels, 0), out(in.size(), 1);
    const Buffer<float> taps(4 * channels, 2), last(3 * channels, 3);
    const auto x = kd::view(in.data(), {1, tokens, channels}),
               y = kd::view(out.data(), x.extents());
    const auto filter = kd::view(taps.data(), {4, channels}).transposed();
    const auto state = kd::view(last.data(), {1, 3, channels});
    race_pair(
        text("causal_conv1d on ", tokens, 'x', channels), "activate", 1.3,
        [&] {
          kd::causal_conv1d(serial, x, filter, state, y, {.activation = kd::Activation::Silu});
        },
        [&] { kd::activate(serial, x, y, kd::Activation::Silu); });
  }
}

// Calls `body(name, kernel)`, where `kernel(x, y)` runs the op.
template <class Body>
void for_each_reduction(const Body& body) {
  using Rows = const kd::View<float, 2>&;
  const Buffer<float> parameters(4096, 3);
  const auto row = [&](Rows x) { return kd::view(parameters.data(), {x.extent(1)}); };
  body("softmax", [&](Rows x, Rows y) { kd::softmax(serial, x, y); });
  body("layer_norm", [&](Rows x, Rows y) { kd::layer_norm(serial, x, row(x), row(x), y); });
  body("rms_norm", [&](Rows x, Rows y) { kd::rms_norm(serial, x, row(x), y); });
}

inline void report_short_rows() {
  start_pairs("Short rows, for each element");
  constexpr Index size = 96 * 1024;
  const Buffer<float> x(size, 0), y(size, 1);
  for_each_reduction([&](const char* op, const auto& kernel) {
    const auto on_rows_of = [&](Index cols) {
      return [&, cols] {
        kernel(kd::view(x.data(), {size / cols, cols}), kd::view(y.data(), {size / cols, cols}));
      };
    };
    for (const Index cols : {2, 3, 4, 5, 8, 10, 16, 17})
      race_pair(text(op, " on rows of ", cols), "1024", 2.5, on_rows_of(cols), on_rows_of(1024));
  });
}

inline void report_columns() {
  start_pairs("Down columns");
  for (const auto& shape : {std::pair<Index, Index>{300, 200}, {4096, 96}, {1024, 1024}}) {
    const Index rows = shape.first, cols = shape.second;
    const Buffer<float> x(rows * cols, 0), y(rows * cols, 1);
    const auto down = [&](float* data) { return kd::view(data, {cols, rows}).transposed(); };
    const auto along = [&](float* data) { return kd::view(data, {rows, cols}); };
    for_each_reduction([&](const char* op, const auto& kernel) {
      race_pair(
          text(op, " down ", rows, " columns of ", cols), "along rows", 1.5,
          [&] { kernel(down(x.data()), down(y.data())); },
          [&] { kernel(along(x.data()), along(y.data())); });
    });
    const Buffer<float> parameters(std::max(rows, cols), 2);
    const auto with = [&](const kd::View<float, 2>& gamma) {
      return [&, gamma] { kd::layer_norm(serial, down(x.data()), gamma, gamma, down(y.data())); };
    };
    race_pair(text("layer_norm down ", rows, " columns of ", cols, ", with a gamma for each"),
              "one gamma for all", 1.2, with(kd::view(parameters.data(), {rows, 1})),
              with(kd::view(parameters.data(), {1, cols})));
  }
}

}  // namespace bench
