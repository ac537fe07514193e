// The decoder under llama.cpp, with f32 weights. These are the calls that llama-bench times.
#include <llama-cpp.h>

#include <iostream>

#include "harness/model_workload.hpp"

namespace bench {
namespace {

struct Settings {
  bool flash_attention;
  ggml_type cache;
};

llama_context_ptr make_context(const Case& spec, llama_model* model, Settings settings) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = spec.integer("length");
  params.n_threads = params.n_threads_batch = spec.threads();
  params.flash_attn_type =
      settings.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v = settings.cache;
  params.no_perf = true;
  llama_context_ptr context(llama_init_from_model(model, params));
  if (!context) throw std::runtime_error("llama.cpp could not make a context");
  return context;
}

void measure_settings(const Case& spec, ModelWorkload& w, llama_model* model, Settings settings) {
  const llama_context_ptr context = make_context(spec, model, settings);
  std::vector<llama_token> tokens(w.tokens.begin(), w.tokens.end());
  const float* logits = nullptr;
  const auto feed = [&](Index first, Index end) {
    llama_memory_seq_rm(llama_get_memory(context.get()), 0, first, -1);
    if (llama_decode(context.get(), llama_batch_get_one(&tokens[first], end - first)) != 0) {
      throw std::runtime_error("llama_decode failed");
    }
    logits = llama_get_logits_ith(context.get(), -1);
  };
  if (w.cached > 0) feed(0, w.cached);

  const std::string method =
      std::string(settings.flash_attention ? "flash-" : "") + ggml_type_name(settings.cache);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const auto call = [&](Index) { feed(w.cached, w.length); };
  measure(spec, method, w, call, [&] { w.output.assign(logits, logits + vocabulary); });
}

void run(const Case& spec) {
  ModelWorkload w(spec);
  w.tolerance = 1e-2;  // It may keep keys and values in f16.
  llama_model_params params = llama_model_default_params();
  params.use_mmap = false;
  params.n_gpu_layers = 0;
  const llama_model_ptr model(
      llama_model_load_from_file((w.folder / "model.gguf").c_str(), params));
  if (!model) throw std::runtime_error("llama.cpp could not load the model");
  for (const bool flash_attention : {false, true}) {
    for (const ggml_type cache : {GGML_TYPE_F16, GGML_TYPE_F32}) {
      measure_settings(spec, w, model.get(), {flash_attention, cache});
    }
  }
}

void log_errors(ggml_log_level level, const char* text, void* /*user_data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
}

}  // namespace
}  // namespace bench

int main() {
  llama_log_set(bench::log_errors, nullptr);
  llama_backend_init();
  return bench::serve(llama_print_system_info(), bench::run);
}
