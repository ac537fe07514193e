// ONNX Runtime on the ops between convolutions. Most of its operators take only planar images.
#include "harness/image_workload.hpp"
#include "peers/onnx_operator.hpp"

namespace bench::onnx {
namespace {

Tensor tensor(const char* name, const BlockedImage& image) {
  const std::vector<Index>& e = image.extents;
  return {name, image.values.data(),
          image.block == e[1] && e[1] > 1 ? std::vector{e[0], e[2], e[3], e[1]} : e};
}

Tensor tensor(const char* name, const Buffer<float>& values) {
  return {name, values.data(), {values.size()}};
}

// The inputs after x are constants of the graph, so that it may pack them.
auto operands(const ImageWorkload& w, std::vector<Tensor> constants) {
  const Index count = std::ssize(constants);
  constants.insert(constants.begin(), tensor("x", w.x));
  return [=, &w](Index) { return Operands{constants, {tensor("y", w.y)}, count}; };
}

void measure_operators(const Case& spec, TransposedWorkload& w) {
  w.use_planes();
  Operator("ConvTranspose")
      .with("strides", w.stride)
      .with("pads", std::vector{w.padding[0], w.padding[1], w.padding[0], w.padding[1]})
      .with("output_padding", w.output_padding)
      .measure(spec, w, operands(w, {tensor("filter", w.filter), tensor("bias", w.bias)}));
}

void measure_operators(const Case& spec, GroupNormWorkload& w) {
  if (!w.planar) return;
  const auto inputs = operands(w, {tensor("gamma", w.gamma), tensor("beta", w.beta)});
  Operator("GroupNormalization")
      .with("num_groups", w.groups)
      .with("epsilon", w.epsilon)
      .measure(spec, w, inputs);
  if (w.groups == w.x.extents[1])
    Operator("InstanceNormalization").with("epsilon", w.epsilon).measure(spec, w, inputs);
}

void measure_operators(const Case& spec, ResizeWorkload& w) {
  const std::string mode = w.bilinear ? "linear" : "nearest";
  const std::string centres = w.bilinear ? "half_pixel" : "asymmetric";
  std::vector<Index> sizes = tensor("y", w.y).extents;
  const Tensor none("", sizes.data(), {0});
  Operator("Resize")
      .with("mode", mode)
      .with("coordinate_transformation_mode", centres)
      .with("nearest_mode", std::string("floor"))
      .measure(spec, w, operands(w, {none, none, {"sizes", sizes.data(), {4}}}));

  const std::vector<Index>&from = w.x.extents, &to = w.y.extents;
  if (to[2] % from[2] != 0 || to[3] % from[3] != 0 || !w.try_vector_blocks()) return;
  Operator("Upsample", blocked_domain)
      .with("mode", mode)
      .with("coordinate_transformation_mode", centres)
      .with("scales", std::vector<Index>{1, 1, to[2] / from[2], to[3] / from[3]})
      .measure(spec, w, operands(w, {}));
}

void run(const Case& spec) {
  with_image_workload(spec, [&](auto& w) { measure_operators(spec, w); });
}

}  // namespace
}  // namespace bench::onnx

int main() { return bench::serve(Ort::GetVersionString(), bench::onnx::run); }
