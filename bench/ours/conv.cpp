#include "harness/conv_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

auto channels_last(float* data, Index batch, Index channels, Index size) {
  return kd::view(data, {batch, channels, size, size},
                  {size * size * channels, 1, size * channels, channels});
}

void run(const Case& spec) {
  ConvWorkload w(spec);
  const auto x = channels_last(w.x.data(), w.batch, w.inputs, w.size);
  const auto y = channels_last(w.y.data(), w.batch, w.outputs, w.out_size);
  kd::ConvOptions options;
  options.stride = {w.stride, w.stride};
  options.padding = {w.padding, w.padding};
  options.groups = w.groups;
  options.bias = kd::view(w.bias.data(), {w.outputs});
  kd::Config packing = packing_config(spec);
  packing.reproducible = !spec.flag("winograd");  // Such weights lack the Winograd form.
  const kd::PackedConvWeights weights = kd::pack_conv_weights(
      kd::RuntimeDispatcher{packing},
      kd::view(w.filter.data(), {w.outputs, w.inputs / w.groups, w.filter_size, w.filter_size}),
      options);
  with_dispatcher(spec, [&](const auto& dispatcher) {
    measure(spec, "conv2d", w, [&](Index) { kd::conv2d(dispatcher, x, weights, y, options); });
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
