// oneDNN. Primitives, scratch memory and packed weights are all made before timing.
#include "harness/conv_workload.hpp"
#include "harness/matmul_workload.hpp"
#include "harness/rows_workload.hpp"
#include "peers/onednn_device.hpp"

namespace bench {
namespace {

Desc describe(Index batch, Index rows, Index columns, const MatrixLayout& layout) {
  if (batch == 1) return {{rows, columns}, f32, {layout.row_stride, layout.column_stride}};
  return {
      {batch, rows, columns}, f32, {layout.batch_stride, layout.row_stride, layout.column_stride}};
}

void measure_primitive(const Case& spec, MatmulWorkload<float>& w) {
  Device device;
  const dnnl::memory a = device.wrap(describe(w.batch, w.m, w.k, w.a_layout), w.a.data());
  const dnnl::memory c = device.wrap(describe(w.batch, w.m, w.n, w.c_layout), w.c.data());
  const Desc raw_b = describe(w.batch, w.k, w.n, w.b_layout);
  const dnnl::matmul::primitive_desc plan(
      device.engine, a.get_desc(), w.packed ? Desc(raw_b.get_dims(), f32, any_layout) : raw_b,
      c.get_desc(), with_own_scratchpad());
  const dnnl::matmul primitive(plan);
  const dnnl::memory scratchpad(plan.scratchpad_desc(), device.engine);

  std::vector<dnnl::memory> weights;
  std::vector<std::vector<dnnl_exec_arg_t>> arguments;
  for (const Buffer<float>& copy : w.b) {
    const dnnl::memory raw = device.wrap(raw_b, copy.data());
    weights.push_back(w.packed ? device.reordered(raw, plan.weights_desc()) : raw);
    arguments.push_back({{DNNL_ARG_SRC, a.get()},
                         {DNNL_ARG_WEIGHTS, weights.back().get()},
                         {DNNL_ARG_DST, c.get()},
                         {DNNL_ARG_SCRATCHPAD, scratchpad.get()}});
  }
  measure(spec, "matmul", w, [&](Index copy) { device.execute(primitive, arguments[copy]); });
}

// A different implementation from the primitive's, and the faster on some shapes.
void measure_sgemm(const Case& spec, MatmulWorkload<float>& w) {
  measure(spec, "sgemm", w, [&](Index copy) {
    dnnl::sgemm(w.a_layout.transposed ? 'T' : 'N', w.b_layout.transposed ? 'T' : 'N', w.m, w.n, w.k,
                1, w.a.data(), w.a_layout.leading, w.b[copy].data(), w.b_layout.leading, 0,
                w.c.data(), w.c_layout.leading);
  });
}

// With `any_layout` the images are in oneDNN's favourite layout, as between a network's layers.
void measure_conv(const Case& spec, const std::string& method, ConvWorkload& w,
                  dnnl::memory::format_tag image_layout) {
  using Tag = dnnl::memory::format_tag;
  using Dims = dnnl::memory::dims;
  const Dims x_dims{w.batch, w.inputs, w.size, w.size};
  const Dims y_dims{w.batch, w.outputs, w.out_size, w.out_size};
  Dims filter_dims{w.outputs / w.groups, w.inputs / w.groups, w.filter_size, w.filter_size};
  if (w.groups > 1) filter_dims.insert(filter_dims.begin(), w.groups);

  Device device;
  const dnnl::memory bias = device.wrap({{w.outputs}, f32, Tag::x}, w.bias.data());
  const dnnl::convolution_forward::primitive_desc plan(
      device.engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto,
      {x_dims, f32, image_layout}, {filter_dims, f32, any_layout}, bias.get_desc(),
      {y_dims, f32, image_layout}, {w.stride, w.stride}, {w.padding, w.padding},
      {w.padding, w.padding}, with_own_scratchpad());
  const dnnl::convolution_forward primitive(plan);
  const dnnl::memory x =
      device.reordered(device.wrap({x_dims, f32, Tag::nhwc}, w.x.data()), plan.src_desc());
  const dnnl::memory filter = device.reordered(
      device.wrap({filter_dims, f32, w.groups > 1 ? Tag::goihw : Tag::oihw}, w.filter.data()),
      plan.weights_desc());
  dnnl::memory y(plan.dst_desc(), device.engine);
  const dnnl::memory scratchpad(plan.scratchpad_desc(), device.engine);
  const std::vector<dnnl_exec_arg_t> arguments{{DNNL_ARG_SRC, x.get()},
                                               {DNNL_ARG_WEIGHTS, filter.get()},
                                               {DNNL_ARG_BIAS, bias.get()},
                                               {DNNL_ARG_DST, y.get()},
                                               {DNNL_ARG_SCRATCHPAD, scratchpad.get()}};
  const auto fetch_output = [&] {
    dnnl::memory output = device.wrap({y_dims, f32, Tag::nhwc}, w.y.data());
    dnnl::reorder(y, output).execute(device.stream, y, output);
    device.stream.wait();
  };
  measure(
      spec, method, w, [&](Index) { device.execute(primitive, arguments); }, fetch_output);
}

void run_conv(const Case& spec) {
  ConvWorkload w(spec);
  measure_conv(spec, "channels-last", w, dnnl::memory::format_tag::nhwc);
  measure_conv(spec, "any layout", w, any_layout);
}

dnnl::primitive row_primitive(const RowsWorkload& w, const dnnl::engine& engine, const Desc& rows) {
  using Flags = dnnl::normalization_flags;
  constexpr auto inference = dnnl::prop_kind::forward_inference;
  if (w.kernel == RowKernel::Softmax) {
    return dnnl::softmax_forward(
        {engine, inference, dnnl::algorithm::softmax_accurate, rows, rows, 1});
  }
  if (w.kernel == RowKernel::Gelu)
    return dnnl::eltwise_forward(
        {engine, inference, dnnl::algorithm::eltwise_gelu_erf, rows, rows});
  const Flags kind = w.kernel == RowKernel::RmsNorm ? Flags::rms_norm : Flags::use_shift;
  return dnnl::layer_normalization_forward(
      {engine, inference, rows, rows, w.epsilon, Flags::use_scale | kind});
}

void run_rows(const Case& spec) {
  using Tag = dnnl::memory::format_tag;
  RowsWorkload w(spec);
  Device device;
  const Desc rows({w.rows, w.columns}, f32, Tag::ab), row({w.columns}, f32, Tag::a);
  const dnnl::memory x = device.wrap(rows, w.x.data()), y = device.wrap(rows, w.y.data());
  const dnnl::memory gamma = device.wrap(row, w.gamma.data());
  const dnnl::memory beta = device.wrap(row, w.beta.data());
  std::vector<dnnl_exec_arg_t> arguments{{DNNL_ARG_SRC, x.get()}, {DNNL_ARG_DST, y.get()}};
  if (w.kernel == RowKernel::LayerNorm || w.kernel == RowKernel::RmsNorm)
    arguments.push_back({DNNL_ARG_SCALE, gamma.get()});
  if (w.kernel == RowKernel::LayerNorm) arguments.push_back({DNNL_ARG_SHIFT, beta.get()});
  const dnnl::primitive primitive = row_primitive(w, device.engine, rows);
  measure(spec, "primitive", w, [&](Index) { device.execute(primitive, arguments); });
}

void run_matmul(const Case& spec) {
  if (spec.text("type") != "f32") return;  // oneDNN has no f64 on CPUs
  MatmulWorkload<float> w(spec);
  measure_primitive(spec, w);
  if (w.batch == 1) measure_sgemm(spec, w);
}

void run(const Case& spec) {
  if (spec.text("family") == "matmul") run_matmul(spec);
  if (spec.text("family") == "rows") run_rows(spec);
  if (spec.text("family") == "conv") run_conv(spec);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::onednn_version(), bench::run); }
