// ONNX Runtime through its C++ interface. Every CPU operator that can take a case is timed.
#include "harness/attention_workload.hpp"
#include "harness/conv_workload.hpp"
#include "harness/linear_attention_workload.hpp"
#include "harness/matmul_workload.hpp"
#include "harness/rows_workload.hpp"
#include "harness/small_op_workload.hpp"
#include "peers/onnx_operator.hpp"

namespace bench::onnx {
namespace {

template <class T>
void measure_matmul(const Case& spec, MatmulWorkload<T>& w) {
  if (spec.integer("stride") != 0) return;  // its tensors are dense
  const auto tensor = [&](const char* name, T* data, const MatrixLayout& layout, Index rows,
                          Index columns) {
    if (layout.transposed) std::swap(rows, columns);
    return Tensor(name, data,
                  w.batch > 1 ? std::vector{w.batch, rows, columns} : std::vector{rows, columns});
  };
  // It packs weights that are constants of the graph.
  const auto operands = [&](Index copy) {
    return Operands{.inputs = {tensor("a", w.a.data(), w.a_layout, w.m, w.k),
                               tensor("b", w.b[copy].data(), w.b_layout, w.k, w.n)},
                    .outputs = {tensor("c", w.c.data(), w.c_layout, w.m, w.n)},
                    .constants = w.packed ? 1 : 0};
  };
  if (!w.a_layout.transposed && !w.b_layout.transposed)
    return Operator("MatMul").measure(spec, w, operands);
  Operator("Gemm")
      .with("transA", Index{w.a_layout.transposed})
      .with("transB", Index{w.b_layout.transposed})
      .measure(spec, w, operands);
}

void run_rows(const Case& spec) {
  RowsWorkload w(spec);
  const Tensor x("x", w.x.data(), {w.rows, w.columns}), y("y", w.y.data(), {w.rows, w.columns});
  const Tensor gamma("gamma", w.gamma.data(), {w.columns});
  const Tensor beta("beta", w.beta.data(), {w.columns});
  const auto unary = [&](Index) { return Operands{{x}, {y}}; };
  const auto scaled = [&](Index) { return Operands{{x, gamma}, {y}}; };
  const auto scaled_and_shifted = [&](Index) { return Operands{{x, gamma, beta}, {y}}; };
  switch (w.kernel) {
    case RowKernel::Softmax: Operator("Softmax").measure(spec, w, unary); break;
    case RowKernel::Gelu:
      Operator("Gelu").measure(spec, w, unary);
      Operator("Gelu", microsoft_domain).measure(spec, w, unary);
      break;
    case RowKernel::LayerNorm:
      Operator("LayerNormalization")
          .with("epsilon", w.epsilon)
          .measure(spec, w, scaled_and_shifted);
      break;
    case RowKernel::RmsNorm:
      Operator("RMSNormalization").with("epsilon", w.epsilon).measure(spec, w, scaled);
      Operator("SimplifiedLayerNormalization").with("epsilon", w.epsilon).measure(spec, w, scaled);
      break;
  }
}

// It has no one operator for a squared ReLU.
void run_small_op(const Case& spec) {
  SmallOpWorkload w(spec);
  Index axis = 1;
  const Tensor x("x", w.x.data(), {w.rows, w.columns}), other("other", w.other.data(), x.extents);
  const Tensor y("y", w.y.data(), {w.rows, w.outputs}), axes("axes", &axis, {1});
  const auto measure = [&](const char* type, const Operands& operands) {
    Operator(type).measure(spec, w, [&](Index) { return operands; });
  };
  if (w.op == "softplus") measure("Softplus", {{x}, {y}});
  if (w.op == "exp") measure("Exp", {{x}, {y}});
  if (w.op == "subtract") measure("Sub", {{x, other}, {y}});
  if (w.op == "divide") measure("Div", {{x, other}, {y}});
  if (w.op == "l2_norm") measure("LpNormalization", {{x}, {y}});
  if (w.op == "reduce_sum") measure("ReduceSum", {{x, axes}, {y}, 1});
  if (w.op == "reduce_mean") measure("ReduceMean", {{x, axes}, {y}, 1});
  if (w.op == "reduce_max") measure("ReduceMax", {{x, axes}, {y}, 1});
}

Tensor cache(const std::string& name, const Buffer<float>& buffer, const AttentionWorkload& w) {
  return {name, buffer.data(), {w.batch, w.kv_heads, w.keys, w.dim}};
}

// Q, K and V in, the output out.
auto plain_operands(const AttentionWorkload& w, const std::vector<Index>& q_extents) {
  return [&w, q_extents](Index copy) {
    return Operands{
        {{"q", w.q.data(), q_extents}, cache("k", w.k[copy], w), cache("v", w.v[copy], w)},
        {{"out", w.out.data(), q_extents}}};
  };
}

void measure_standard_attention(const Case& spec, AttentionWorkload& w) {
  w.order = QueryOrder::HeadMajor;
  Operator("Attention")
      .with("is_causal", Index{w.causal})
      .measure(spec, w, plain_operands(w, {w.batch, w.heads, w.queries, w.dim}));
}

void measure_multi_head_attention(const Case& spec, AttentionWorkload& w) {
  w.order = QueryOrder::TokenMajor;
  Operator("MultiHeadAttention", microsoft_domain)
      .with("num_heads", w.heads)
      .with("unidirectional", Index{w.causal})
      .measure(spec, w, plain_operands(w, {w.batch, w.queries, w.heads * w.dim}));
}

// The cache's entries for the queries' own tokens, as [batch, queries, kv_heads, dim].
Buffer<float> newest_tokens(const Buffer<float>& cached, const AttentionWorkload& w) {
  Buffer<float> tokens(w.batch * w.queries * w.kv_heads * w.dim, 4);
  float* next = tokens.data();
  for (Index item = 0; item < w.batch; ++item) {
    for (Index key = w.keys - w.queries; key < w.keys; ++key) {
      for (Index head = 0; head < w.kv_heads; ++head) {
        next =
            std::copy_n(&cached[((item * w.kv_heads + head) * w.keys + key) * w.dim], w.dim, next);
      }
    }
  }
  return tokens;
}

// Always causal, and always appends to the cache. Past and present share their memory, so that it
// copies only the new tokens, onto equal values.
void measure_group_query_attention(const Case& spec, AttentionWorkload& w) {
  w.order = QueryOrder::TokenMajor;
  const Buffer<float> new_k = newest_tokens(w.k[0], w), new_v = newest_tokens(w.v[0], w);
  auto total_length = static_cast<std::int32_t>(w.keys);
  std::vector<std::int32_t> last_positions(w.batch, total_length - 1);
  const std::vector<Index> q_extents{w.batch, w.queries, w.heads * w.dim};
  const std::vector<Index> new_extents{w.batch, w.queries, w.kv_heads * w.dim};
  Operator("GroupQueryAttention", microsoft_domain)
      .with("num_heads", w.heads)
      .with("kv_num_heads", w.kv_heads)
      .measure(spec, w, [&](Index copy) {
        return Operands{{{"q", w.q.data(), q_extents},
                         {"k", new_k.data(), new_extents},
                         {"v", new_v.data(), new_extents},
                         cache("past_k", w.k[copy], w),
                         cache("past_v", w.v[copy], w),
                         {"last_positions", last_positions.data(), {w.batch}},
                         {"total_length", &total_length, {1}}},
                        {{"out", w.out.data(), q_extents},
                         cache("present_k", w.k[copy], w),
                         cache("present_v", w.v[copy], w)}};
      });
}

void measure_folded_attention(const Case& spec, AttentionWorkload& w) {
  w.order = QueryOrder::HeadMajor;
  Operator("Attention")
      .labelled("folded")
      .measure(spec, w, plain_operands(w, {w.batch, w.kv_heads, w.group(), w.dim}));
  w.order = QueryOrder::Folded;
  Operator("MultiHeadAttention", microsoft_domain)
      .labelled("folded")
      .with("num_heads", w.kv_heads)
      .measure(spec, w, plain_operands(w, {w.batch, w.group(), w.kv_heads * w.dim}));
}

void run_attention(const Case& spec) {
  AttentionWorkload w(spec);
  measure_standard_attention(spec, w);
  if (w.heads == w.kv_heads) measure_multi_head_attention(spec, w);
  if (w.causal || w.queries == 1) measure_group_query_attention(spec, w);
  if (w.folds()) measure_folded_attention(spec, w);
}

// The old state and the new one share their memory.
void run_linear_attention(const Case& spec) {
  LinearAttentionWorkload w(spec);
  const std::string rule = w.delta_rule ? "gated_delta" : "gated";
  const auto rows = [&](const char* name, const Buffer<float>& buffer) {
    return Tensor(name, buffer.data(), {w.batch, w.tokens, buffer.size() / w.batch / w.tokens});
  };
  const auto heads = [&](const char* name, const Buffer<float>& buffer, Index width) {
    Tensor tensor = rows(name, buffer);
    tensor.extents = {w.batch, w.tokens, tensor.extents[2] / width, width};
    return tensor;
  };
  const auto state = [&](const char* name, Index copy) {
    Tensor tensor(name, w.states[copy].data(), {w.batch, w.heads, w.key_dim, w.value_dim});
    if (w.transposed_state) std::swap(tensor.extents[2], tensor.extents[3]);
    return tensor;
  };
  const Tensor decay = rows("decay", w.decay), beta = rows(w.delta_rule ? "beta" : "", w.beta);
  Operator("LinearAttention", microsoft_domain)
      .with("q_num_heads", w.key_heads)
      .with("kv_num_heads", w.heads)
      .with("update_rule", rule)
      .with("scale", w.scale)
      .measure(spec, w, [&](Index copy) {
        return Operands{
            {rows("q", w.q), rows("k", w.k), rows("v", w.v), state("old", copy), decay, beta},
            {rows("out", w.out), state("new", copy)}};
      });
  w.transposed_state = true;
  Operator("GatedDeltaNet", microsoft_domain)
      .with("update_rule", rule)
      .with("scale", w.scale)
      .measure(spec, w, [&](Index copy) {
        return Operands{
            {heads("q", w.q, w.key_dim), heads("k", w.k, w.key_dim), heads("v", w.v, w.value_dim),
             rows("", w.q), decay, beta, state("old", copy)},
            {heads("out", w.out, w.value_dim), state("new", copy)}};
      });
}

void measure_conv(const Case& spec, ConvWorkload& w, const std::string& domain) {
  const std::vector<Index> filter{w.outputs, w.inputs / w.groups, w.filter_size, w.filter_size};
  Operator("Conv", domain)
      .with("group", w.groups)
      .with("strides", std::vector(2, w.stride))
      .with("pads", std::vector(4, w.padding))
      .measure(spec, w, [&](Index) {
        return Operands{{{"x", w.x.data(), {w.batch, w.inputs, w.size, w.size}},
                         {"filter", w.filter.data(), filter},
                         {"bias", w.bias.data(), {w.outputs}}},
                        {{"y", w.y.data(), {w.batch, w.outputs, w.out_size, w.out_size}}}};
      });
}

void run_conv(const Case& spec) {
  ConvWorkload w(spec);
  w.blocks = {.input = 1, .output = 1};
  measure_conv(spec, w, standard_domain);

  // What the graph optimiser turns Conv into, without the reorders that a network makes only once.
  const Index block = __builtin_cpu_supports("avx512f") ? 16 : 8;
  const Index input_block = w.inputs < block ? 1 : block;
  w.blocks = {.input = input_block,
              .output = block,
              .filter_in = w.groups > 1 ? 1 : input_block,
              .filter_out = block};
  measure_conv(spec, w, blocked_domain);
}

void run(const Case& spec) {
  if (spec.text("family") == "matmul")
    with_matmul_workload(spec, [&](auto& w) { measure_matmul(spec, w); });
  if (spec.text("family") == "conv") run_conv(spec);
  if (spec.text("family") == "rows") run_rows(spec);
  if (spec.text("family") == "small-ops") run_small_op(spec);
  if (spec.text("family") == "linear-attention") run_linear_attention(spec);
  if (spec.text("family") == "attention") run_attention(spec);
}

}  // namespace
}  // namespace bench::onnx

int main() { return bench::serve(Ort::GetVersionString(), bench::onnx::run); }
