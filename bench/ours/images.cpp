#include "harness/image_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

kd::View<float, 4> view_of(const BlockedImage& image) {
  const std::vector<Index>& e = image.extents;
  if (image.block == 1) return kd::view(image.values.data(), {e[0], e[1], e[2], e[3]});
  return kd::view(image.values.data(), {e[0], e[2], e[3], e[1]}).permuted({0, 3, 1, 2});
}

kd::View<float, 1> view_of(const Buffer<float>& values) {
  return kd::view(values.data(), {values.size()});
}

// Each returns the call, given a dispatcher, x and y.

auto prepare(const Case& spec, const TransposedWorkload& w) {
  const kd::ConvOptions options{.stride = {w.stride[0], w.stride[1]},
                                .padding = {w.padding[0], w.padding[1]},
                                .bias = view_of(w.bias)};
  const kd::RuntimeDispatcher packer{packing_config(spec)};
  return [=, weights = kd::pack_conv_transpose_weights(packer, view_of(w.filter))](
             const auto& on, auto x, auto y) { kd::conv_transpose2d(on, x, weights, y, options); };
}

auto prepare(const Case&, const GroupNormWorkload& w) {
  return [&w](const auto& on, auto x, auto y) {
    kd::group_norm(on, x, view_of(w.gamma), view_of(w.beta), y, {w.groups, w.epsilon});
  };
}

auto prepare(const Case&, const ResizeWorkload& w) {
  const auto mode = w.bilinear ? kd::Interpolation::Bilinear : kd::Interpolation::Nearest;
  return [=](const auto& on, auto x, auto y) { kd::resize2d(on, x, y, {mode}); };
}

void run(const Case& spec) {
  with_image_workload(spec, [&](auto& w) {
    const auto call = prepare(spec, w);
    const auto x = view_of(w.x), y = view_of(w.y);
    with_dispatcher(spec, [&](const auto& dispatcher) {
      measure(spec, spec.text("family"), w, [&](Index) { call(dispatcher, x, y); });
    });
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
