// Each UnitStrategy, on layers chosen to give each preset its best chance.
#pragma once

#include <array>
#include <kdispatch/kdispatch.hpp>

#include "harness/buffer.hpp"
#include "knobs/markdown.hpp"
#include "knobs/race.hpp"

namespace bench {

struct PresetLayer {
  const char* regime;
  Index inputs, outputs, size, filter, stride;
};

inline constexpr auto preset_layers = std::to_array<PresetLayer>({
    {"very few outputs", 64, 4, 112, 3, 1},
    {"few outputs", 128, 8, 56, 3, 1},
    {"typical", 128, 128, 28, 3, 1},
    {"typical, strided", 64, 128, 56, 3, 2},
    {"many outputs", 16, 1024, 28, 3, 1},
    {"deep, small image", 512, 512, 7, 3, 1},
    {"very deep", 2048, 64, 14, 3, 1},
    {"huge image, shallow", 3, 64, 448, 3, 1},
});

inline void race_presets(const PresetLayer& layer, const std::vector<kd::UnitStrategy>& units,
                         int threads) {
  const auto [regime, inputs, outputs, size, filter, stride] = layer;
  const Index out_size = (size - 1) / stride + 1;
  const Buffer<float> input(size * size * inputs, 0);
  const Buffer<float> taps(outputs * inputs * filter * filter, 1);
  const Buffer<float> output(out_size * out_size * outputs, 2);
  const auto x = kd::view(input.data(), {1, size, size, inputs}).permuted({0, 3, 1, 2});
  const auto y = kd::view(output.data(), {1, out_size, out_size, outputs}).permuted({0, 3, 1, 2});
  const kd::ConvOptions options{.stride = stride, .padding = filter / 2};
  // Weights packed for reproducible use lack the Winograd form.
  const kd::PackedConvWeights weights =
      kd::pack_conv_weights(kd::RuntimeDispatcher{{.reproducible = true}},
                            kd::view(taps.data(), {outputs, inputs, filter, filter}), options);

  std::vector<Variant> variants;
  variants.reserve(units.size());
  for (const kd::UnitStrategy unit : units) {
    const kd::RuntimeDispatcher dispatcher{{.unit = unit, .max_threads = threads}};
    variants.emplace_back(threads,
                          [&, dispatcher] { kd::conv2d(dispatcher, x, weights, y, options); });
  }
  const std::vector<double> times = race(variants, {.rounds = 20, .seconds = 0.5});
  const double best = std::ranges::min(times);
  Cells row{
      regime,
      text(inputs, 'x', size, 'x', size, "-to", outputs, '-', filter, 'x', filter, 's', stride),
      text(threads), decimals(best * 1e3)};
  for (const double time : times) row.push_back(decimals(time / best));
  print_row(row);
}

inline void report_presets() {
  std::vector units{kd::UnitStrategy::inferred(),
                    kd::UnitStrategy::inferred(kd::TileSizeSelection::MinTileSize)};
  for (const kd::UnitTiling preset : kd::unit_tilings)
    units.push_back(kd::UnitStrategy::fixed(preset));
  start_table("Convolution presets", "Each strategy's time over the best one's, with Winograd off.",
              {"regime", "layer", "threads", "best, ms"}, units);
  for (const int threads : one_thread_and_all()) {
    for (const PresetLayer& layer : preset_layers) race_presets(layer, units, threads);
  }
}

}  // namespace bench
