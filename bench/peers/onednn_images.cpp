// oneDNN on the ops between convolutions, in each layout that the case allows.
#include "harness/image_workload.hpp"
#include "peers/onednn_device.hpp"

namespace bench {
namespace {

using Tag = dnnl::memory::format_tag;
constexpr auto inference = dnnl::prop_kind::forward_inference;

Desc describe(const BlockedImage& image) {
  const Tag blocked = image.block == 8 ? Tag::nChw8c : Tag::nChw16c;
  const Tag layout = image.block == 1                  ? Tag::nchw
                     : image.block == image.extents[1] ? Tag::nhwc
                                                       : blocked;
  return {image.extents, f32, layout};
}

Desc describe(const Buffer<float>& values) { return {{values.size()}, f32, Tag::x}; }

class Call {
 public:
  Call& with(int role, const dnnl::memory& memory) {
    memories_.push_back(memory);
    arguments_.push_back({role, memory.get()});
    return *this;
  }

  Call& with(int role, const Buffer<float>& values) {
    return with(role, device.wrap(describe(values), values.data()));
  }

  void measure(const Case& spec, ImageWorkload& w, const dnnl::primitive_desc& plan) {
    const std::string method = plan.impl_info_str() + (", blocks of " + std::to_string(w.x.block));
    if (method.find("ref:") != std::string::npos) return;  // plain loops, which take many seconds
    with(DNNL_ARG_SRC, device.wrap(describe(w.x), w.x.values.data()));
    with(DNNL_ARG_DST, device.wrap(describe(w.y), w.y.values.data()));
    with(DNNL_ARG_SCRATCHPAD, dnnl::memory(plan.scratchpad_desc(), device.engine));
    const dnnl::primitive primitive(plan);
    bench::measure(spec, method, w, [&](Index) { device.execute(primitive, arguments_); });
  }

  Device device;

 private:
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

void measure_layout(const Case& spec, TransposedWorkload& w) {
  Call call;
  const dnnl::memory::dims filter{w.y.extents[1], w.x.extents[1], w.window[0], w.window[1]};
  const dnnl::memory::dims end{w.padding[0] - w.output_padding[0],
                               w.padding[1] - w.output_padding[1]};
  const dnnl::deconvolution_forward::primitive_desc plan(
      call.device.engine, inference, dnnl::algorithm::deconvolution_direct, describe(w.x),
      {filter, f32, any_layout}, describe(w.bias), describe(w.y), w.stride, w.padding, end,
      with_own_scratchpad());
  const dnnl::memory raw = call.device.wrap({filter, f32, Tag::iohw}, w.filter.values.data());
  call.with(DNNL_ARG_WEIGHTS, call.device.reordered(raw, plan.weights_desc()))
      .with(DNNL_ARG_BIAS, w.bias)
      .measure(spec, w, plan);
}

void measure_layout(const Case& spec, GroupNormWorkload& w) {
  using Flags = dnnl::normalization_flags;
  Call call;
  const dnnl::group_normalization_forward::primitive_desc plan(
      call.device.engine, inference, describe(w.x), describe(w.y), w.groups, w.epsilon,
      Flags::use_scale | Flags::use_shift, with_own_scratchpad());
  call.with(DNNL_ARG_SCALE, w.gamma).with(DNNL_ARG_SHIFT, w.beta).measure(spec, w, plan);
}

void measure_layout(const Case& spec, ResizeWorkload& w) {
  Call call;
  const auto mode =
      w.bilinear ? dnnl::algorithm::resampling_linear : dnnl::algorithm::resampling_nearest;
  call.measure(
      spec, w,
      dnnl::resampling_forward::primitive_desc(call.device.engine, inference, mode, describe(w.x),
                                               describe(w.y), with_own_scratchpad()));
}

void run(const Case& spec) {
  with_image_workload(spec, [&]<class W>(W& w) {
    measure_layout(spec, w);
    if (w.try_vector_blocks()) measure_layout(spec, w);
    if (std::same_as<W, TransposedWorkload> && !w.planar) {
      w.use_planes();
      measure_layout(spec, w);
    }
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::onednn_version(), bench::run); }
