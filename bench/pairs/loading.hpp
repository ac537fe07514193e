// How fast weights become ready.
#pragma once

#include "pairs/gguf_blocks.hpp"
#include "pairs/pair.hpp"

namespace bench {

inline void report_loading() {
  start_table("Loading", "From f32 weights, on one thread.", {"call", "ms", "GB/s read"});
  constexpr Index side = 2048;
  const Buffer<float> weights(side * side, 0);
  const auto print = [](const std::string& name, Index elements, const auto& call) {
    const double seconds = race({{1, call}}, {.rounds = 5})[0];
    print_row({name, decimals(seconds * 1e3, 1), decimals(4e-9 * double(elements) / seconds, 1)});
  };
  for (const bool transposed : {false, true}) {
    const auto dense = kd::view(weights.data(), {side, side});
    const auto b = transposed ? dense.transposed() : dense;
    const std::string shape = text(", ", side, 'x', side, transposed ? " transposed" : "");
    print("pack_weights" + shape, b.size(), [&] { (void)kd::pack_weights(serial, b); });
    for (const int bits : {8, 4}) {
      print(text("quantize_weights to ", bits, " bits", shape), b.size(),
            [&] { (void)kd::quantize_weights(serial, b, {.bits = bits}); });
    }
  }
  const auto filter = kd::view(weights.data(), {512, 512, 3, 3});
  print("pack_conv_weights, 512x512x3x3", filter.size(),
        [&] { (void)kd::pack_conv_weights(serial, filter); });
}

inline void report_importing() {
  start_table("Importing", "import_gguf_weights of 4096x4096, on one thread.",
              {"type", "ms", "GB/s read"});
  constexpr kd::GgufExtents extents{.inputs = 4096, .outputs = 4096};
  for (const kd::detail::GgufBlock& block : kd::detail::gguf_blocks()) {
    const kd::GgufType type = block.file_type;
    const std::vector<std::byte> bytes = random_tensor(type, extents);
    const auto call = [&] { (void)kd::import_gguf_weights(serial, type, bytes, extents); };
    const double seconds = race({{1, call}}, {.seconds = 0.5})[0];
    print_row(
        {text(type), decimals(seconds * 1e3, 1), decimals(1e-9 * double(bytes.size()) / seconds)});
  }
}

}  // namespace bench
