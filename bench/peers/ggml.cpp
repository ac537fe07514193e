// One matmul on llama.cpp's CPU backend, with the weights in each kind of buffer that takes them.
#include <ggml-cpp.h>

#include "harness/gguf_workload.hpp"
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
  const std::size_t bytes = 4 * ggml_tensor_overhead() + ggml_graph_overhead();
  return ggml_context_ptr(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
}

// Has the tensor use the workload's memory, so that it lies where ours does.
ggml_backend_buffer_ptr place(ggml_tensor* tensor, const Buffer<float>& memory) {
  ggml_backend_buffer_ptr buffer(
      ggml_backend_cpu_buffer_from_ptr(memory.data(), ggml_nbytes(tensor)));
  ggml_backend_tensor_alloc(buffer.get(), tensor, memory.data());
  return buffer;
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
  const ggml_backend_buffer_ptr input = place(a, w.a), output = place(c, w.c);
  if (!ggml_backend_supports_op(backend, c)) return;
  ggml_backend_tensor_set(b, w.b.data(), 0, w.b.size());

  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, c);
  const auto free_plan = [backend](void* plan) { ggml_backend_graph_plan_free(backend, plan); };
  const std::shared_ptr<void> plan(ggml_backend_graph_plan_create(backend, graph), free_plan);
  measure(spec, ggml_backend_buft_name(buffer_type), w,
          [&](Index) { ggml_backend_graph_plan_compute(backend, plan.get()); });
}

void run(const Case& spec) {
  GgufWorkload w(spec);
  ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const ggml_backend_ptr backend(ggml_backend_dev_init(device, nullptr));
  extension<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")(backend.get(),
                                                                                spec.threads());
  for (auto* buffer_type : buffer_types(device)) measure_in(spec, w, backend.get(), buffer_type);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_llama(bench::run); }
