// Single ops on llama.cpp's CPU backend. A matmul has its weights in each kind of buffer that takes
// them.
#include <ggml-cpp.h>

#include "harness/gguf_workload.hpp"
#include "harness/linear_attention_workload.hpp"
#include "peers/llama_contestant.hpp"

namespace bench {
namespace {

template <class Function>
Function extension(ggml_backend_dev_t device, const char* name) {
  void* address = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name);
  if (address == nullptr) throw std::runtime_error(std::string("ggml lacks ") + name);
  return reinterpret_cast<Function>(address);
}

// The plain one, and those that repack weights for this CPU.
std::vector<ggml_backend_buffer_type_t> buffer_types(ggml_backend_dev_t device) {
  std::vector types{ggml_backend_dev_buffer_type(device)};
  const auto extras =
      extension<ggml_backend_dev_get_extra_bufts_t>(device, "ggml_backend_dev_get_extra_bufts");
  for (auto* extra = extras(device); *extra != nullptr; ++extra) types.push_back(*extra);
  return types;
}

ggml_context_ptr make_context() {
  const std::size_t bytes = 16 * ggml_tensor_overhead() + ggml_graph_overhead();
  return ggml_context_ptr(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
}

// Has the tensor use the workload's memory, so that it lies where ours does.
ggml_backend_buffer_ptr place(ggml_tensor* tensor, void* memory) {
  ggml_backend_buffer_ptr buffer(ggml_backend_cpu_buffer_from_ptr(memory, ggml_nbytes(tensor)));
  ggml_backend_tensor_alloc(buffer.get(), tensor, memory);
  return buffer;
}

std::shared_ptr<void> make_plan(ggml_backend_t backend, ggml_context* context,
                                ggml_tensor* result) {
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, result);
  return {ggml_backend_graph_plan_create(backend, graph),
          [backend](void* plan) { ggml_backend_graph_plan_free(backend, plan); }};
}

void measure_in(const Case& spec, GgufWorkload& w, ggml_backend_t backend,
                ggml_backend_buffer_type_t buffer_type) {
  const ggml_context_ptr context = make_context();
  ggml_tensor* b = ggml_new_tensor_2d(context.get(), static_cast<ggml_type>(w.type), w.k, w.n);
  const ggml_backend_buffer_ptr weights(
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), buffer_type));
  if (!weights) throw std::bad_alloc();
  ggml_backend_buffer_set_usage(weights.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  ggml_tensor* a = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, w.k, w.m);
  ggml_tensor* c = ggml_mul_mat(context.get(), b, a);
  const ggml_backend_buffer_ptr input = place(a, w.a.data()), output = place(c, w.c.data());
  if (!ggml_backend_supports_op(backend, c)) return;
  ggml_backend_tensor_set(b, w.b.data(), 0, w.b.size());

  const std::shared_ptr<void> plan = make_plan(backend, context.get(), c);
  measure(spec, ggml_backend_buft_name(buffer_type), w,
          [&](Index) { ggml_backend_graph_plan_compute(backend, plan.get()); });
}

// Either op writes the new state after its output. Here the old state lies there too, which spares
// it the copy that llama.cpp makes.
void measure_linear_attention(const Case& spec, ggml_backend_t backend) {
  LinearAttentionWorkload w(spec);
  w.transposed_state = true;
  w.interleaved_heads = w.delta_rule;
  // The scan takes the softplus of each time step, and multiplies both A and x by it.
  const Buffer<float> steps(w.decay.size(), 3,
                            [&](Index i) { return std::log(std::expm1(-w.decay[i])); });
  const Buffer<float> x(w.v.size(), 2, [&](Index i) { return w.v[i] / -w.decay[i / w.value_dim]; });
  const Buffer<float> a(w.heads, 4, [](Index) { return -1.0F; });
  const Buffer<std::int32_t> slots(w.batch, 7,
                                   [](Index i) { return static_cast<std::int32_t>(i); });

  std::vector<Buffer<float>> results;
  std::vector<ggml_context_ptr> contexts;
  std::vector<ggml_backend_buffer_ptr> buffers;
  std::vector<std::shared_ptr<void>> plans;
  for (Index copy = 0; copy < w.copies(); ++copy) {
    ggml_context* context = contexts.emplace_back(make_context()).get();
    const auto tensor = [&](void* memory, std::vector<Index> extents,
                            ggml_type type = GGML_TYPE_F32) {
      ggml_tensor* made = ggml_new_tensor(context, type, int(extents.size()), extents.data());
      buffers.push_back(place(made, memory));
      return made;
    };
    const auto heads_of = [&](const Buffer<float>& buffer, Index heads, Index width) {
      return tensor(buffer.data(), {width, heads, w.tokens, w.batch});
    };
    const Index outputs = w.out.size();
    float* memory =
        results
            .emplace_back(outputs + w.first_state.size(), 5,
                          [&](Index i) { return i < outputs ? NAN : w.first_state[i - outputs]; })
            .data();
    ggml_tensor* state = tensor(memory + outputs, {w.key_dim, w.value_dim, w.heads, w.batch});
    ggml_tensor* q = heads_of(w.q, w.key_heads, w.key_dim);
    ggml_tensor* k = heads_of(w.k, w.key_heads, w.key_dim);
    ggml_tensor* result =
        w.delta_rule ? ggml_gated_delta_net(context, q, k, heads_of(w.v, w.heads, w.value_dim),
                                            heads_of(w.decay, w.heads, 1),
                                            heads_of(w.beta, w.heads, 1), state, 1)
                     : ggml_ssm_scan(context, state, heads_of(x, w.heads, w.value_dim),
                                     tensor(steps.data(), {w.heads, w.tokens, w.batch}),
                                     tensor(a.data(), {1, w.heads}), k, q,
                                     tensor(slots.data(), {w.batch}, GGML_TYPE_I32), 1);
    buffers.push_back(place(result, memory));
    plans.push_back(make_plan(backend, context, result));
  }
  measure(
      spec, w.delta_rule ? "gated_delta_net" : "ssm_scan", w,
      [&](Index copy) { ggml_backend_graph_plan_compute(backend, plans[copy].get()); },
      [&] {
        std::copy_n(results[0].data(), w.out.size(), w.out.data());
        std::copy_n(results[0].data() + w.out.size(), w.first_state.size(), w.states[0].data());
      });
}

void run(const Case& spec) {
  ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const ggml_backend_ptr backend(ggml_backend_dev_init(device, nullptr));
  extension<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")(backend.get(),
                                                                                spec.threads());
  if (spec.text("family") == "linear-attention")
    return measure_linear_attention(spec, backend.get());
  GgufWorkload w(spec);
  for (auto* buffer_type : buffer_types(device)) measure_in(spec, w, backend.get(), buffer_type);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_llama(bench::run); }
