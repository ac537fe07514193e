// PyTorch through its C++ interface, in inference mode, writing in place where it has a way to.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_softmax.h>
#include <ATen/ops/amax.h>
#include <ATen/ops/clamp_min.h>
#include <ATen/ops/div.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mean.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/sub.h>
#include <ATen/ops/sum.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "harness/attention_workload.hpp"
#include "harness/image_workload.hpp"
#include "harness/rows_workload.hpp"
#include "harness/small_op_workload.hpp"

namespace bench {
namespace {

at::Tensor wrap(const Buffer<float>& buffer, at::IntArrayRef extents) {
  return at::from_blob(buffer.data(), extents, at::kFloat);
}

at::Tensor wrap(const BlockedImage& image) {
  const std::vector<Index>& e = image.extents;
  if (image.block == 1) return wrap(image.values, e);
  return wrap(image.values, {e[0], e[2], e[3], e[1]}).permute({0, 3, 1, 2});
}

// The heap grows over an allocating operator's first dozen calls. This takes the page faults early.
void grow_heap(const at::Tensor& output) {
  constexpr Index most_elements = 32 << 20;
  at::ones({std::min(16 * output.numel(), most_elements)}, at::kFloat);
}

// For operators that allocate their result. The last one is freed first, so its memory is reused.
template <class Operator>
void measure_allocating(const Case& spec, const std::string& method, Workload& workload,
                        const at::Tensor& output, Operator apply) {
  grow_heap(output);
  at::Tensor result;
  const auto call = [&](Index copy) {
    result.reset();
    result = apply(copy);
  };
  measure(spec, method, workload, call, [&] { output.copy_(result); });
}

void run_small_op(const Case& spec) {
  SmallOpWorkload w(spec);
  const at::Tensor x = wrap(w.x, {w.rows, w.columns}), other = wrap(w.other, x.sizes());
  at::Tensor y = wrap(w.y, {w.rows, w.outputs});
  const auto measure_if = [&](const char* op, const auto& call) {
    if (w.op == op) measure(spec, op, w, [&](Index) { call(); });
  };
  measure_if("softplus", [&] { at::softplus_out(y, x); });
  measure_if("exp", [&] { at::exp_out(y, x); });
  measure_if("squared_relu", [&] { at::clamp_min_out(y, x, 0).mul_(y); });
  measure_if("subtract", [&] { at::sub_out(y, x, other); });
  measure_if("divide", [&] { at::div_out(y, x, other); });
  measure_if("l2_norm", [&] { at::div_out(y, x, at::linalg_vector_norm(x, 2, 1, true)); });
  measure_if("reduce_sum", [&] { at::sum_out(y, x, 1, true); });
  measure_if("reduce_mean", [&] { at::mean_out(y, x, 1, true); });
  measure_if("reduce_max", [&] { at::amax_out(y, x, 1, true); });
}

void run_rows(const Case& spec) {
  RowsWorkload w(spec);
  const at::Tensor x = wrap(w.x, {w.rows, w.columns});
  const std::optional<at::Tensor> gamma = wrap(w.gamma, {w.columns});
  const std::optional<at::Tensor> beta = wrap(w.beta, {w.columns});
  at::Tensor y = wrap(w.y, {w.rows, w.columns});
  switch (w.kernel) {
    case RowKernel::Softmax:
      return measure(spec, "softmax", w, [&](Index) { at::_softmax_out(y, x, 1, false); });
    case RowKernel::Gelu: return measure(spec, "gelu", w, [&](Index) { at::gelu_out(y, x); });
    case RowKernel::LayerNorm:
      return measure_allocating(spec, "layer_norm", w, y, [&](Index) {
        return at::layer_norm(x, {w.columns}, gamma, beta, w.epsilon);
      });
    case RowKernel::RmsNorm:
      return measure_allocating(spec, "rms_norm", w, y, [&](Index) {
        return at::rms_norm(x, {w.columns}, gamma, w.epsilon);
      });
  }
}

void run_attention(const Case& spec) {
  AttentionWorkload w(spec);
  const at::Tensor q = wrap(w.q, {w.batch, w.heads, w.queries, w.dim});
  std::vector<at::Tensor> k, v;
  for (Index copy = 0; copy < w.copies(); ++copy) {
    k.push_back(wrap(w.k[copy], {w.batch, w.kv_heads, w.keys, w.dim}));
    v.push_back(wrap(w.v[copy], {w.batch, w.kv_heads, w.keys, w.dim}));
  }
  measure_allocating(spec, "sdpa", w, wrap(w.out, q.sizes()), [&](Index copy) {
    return at::scaled_dot_product_attention(q, k[copy], v[copy], /*attn_mask=*/{}, /*dropout_p=*/0,
                                            w.causal, /*scale=*/{}, w.heads != w.kv_heads);
  });
  if (!w.folds()) return;
  const at::Tensor folded = wrap(w.q, {w.batch, w.kv_heads, w.group(), w.dim});
  measure_allocating(spec, "sdpa, folded", w, wrap(w.out, folded.sizes()), [&](Index copy) {
    return at::scaled_dot_product_attention(folded, k[copy], v[copy]);
  });
  if (w.value_dim == w.dim) return;
  const at::Tensor narrow = wrap(w.out, folded.sizes()).narrow(3, 0, w.value_dim);
  measure_allocating(spec, "matmul, softmax, matmul", w, narrow, [&](Index copy) {
    const at::Tensor scores = at::matmul(folded.div(std::sqrt(w.dim)), k[copy].transpose(2, 3));
    return at::matmul(at::_softmax(scores, 3, false), v[copy].narrow(3, 0, w.value_dim));
  });
}

void run_group_norm(const Case& spec) {
  GroupNormWorkload w(spec);
  const at::Tensor x = wrap(w.x);
  const at::Tensor gamma = wrap(w.gamma, {w.gamma.size()}), beta = wrap(w.beta, {w.beta.size()});
  measure_allocating(spec, "group_norm", w, wrap(w.y),
                     [&](Index) { return at::group_norm(x, w.groups, gamma, beta, w.epsilon); });
}

void run_resize(const Case& spec) {
  ResizeWorkload w(spec);
  const at::Tensor x = wrap(w.x);
  at::Tensor y = wrap(w.y);
  const at::IntArrayRef size = y.sizes().slice(2);
  measure(spec, "upsample", w, [&](Index) {
    w.bilinear ? at::upsample_bilinear2d_out(y, x, size, false)
               : at::upsample_nearest2d_out(y, x, size);
  });
}

void run(const Case& spec) {
  const c10::InferenceMode inference;
  if (at::get_num_threads() != spec.threads()) at::set_num_threads(spec.threads());
  if (spec.text("family") == "rows") run_rows(spec);
  if (spec.text("family") == "small-ops") run_small_op(spec);
  if (spec.text("family") == "attention") run_attention(spec);
  if (spec.text("family") == "group-norm") run_group_norm(spec);
  if (spec.text("family") == "resize") run_resize(spec);
}

}  // namespace
}  // namespace bench

int main() {
  return bench::serve(std::string(TORCH_VERSION) + ", " + at::get_cpu_capability(), bench::run);
}
