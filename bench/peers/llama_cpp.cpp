// The decoder under llama.cpp, in F32, Q8_0 or Q4_0. These are the calls that llama-bench times.
#include <llama-cpp.h>

#include <iostream>

#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"

namespace bench {
namespace {

struct Settings {
  bool flash_attention;
  ggml_type cache;
};

// Runs llama.cpp's own quantizer, unless an earlier run has left its file.
std::filesystem::path model_file(const Case& spec) {
  const std::string& weights = spec.text("weights");
  std::filesystem::path source = model_folder(spec) / "model.gguf";
  if (weights == "f32") return source;
  std::filesystem::path target = model_folder(spec) / (weights + ".gguf");
  if (std::filesystem::exists(target)) return target;

  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = weights == "int8" ? LLAMA_FTYPE_MOSTLY_Q8_0 : LLAMA_FTYPE_MOSTLY_Q4_0;
  params.pure = true;  // The Q4_0 preset would give the tied embedding 8 bits; ours has 4.
  const std::filesystem::path draft = model_folder(spec) / ("part-" + weights + ".gguf");
  if (llama_model_quantize(source.c_str(), draft.c_str(), &params) != 0) {
    throw std::runtime_error("llama.cpp could not quantize the model");
  }
  std::filesystem::rename(draft, target);
  return target;
}

llama_model_ptr load_model(const Case& spec) {
  llama_model_params params = llama_model_default_params();
  params.load_mode = LLAMA_LOAD_MODE_NONE;  // into its own memory, as ours is
  params.use_extra_bufts = true;            // repacks the weights for this CPU
  params.n_gpu_layers = 0;
  llama_model_ptr model(llama_model_load_from_file(model_file(spec).c_str(), params));
  if (!model) throw std::runtime_error("llama.cpp could not load the model");
  return model;
}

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

// Keeps the first `kept` tokens in the cache, and appends the rest. Returns the logits that follow
// each of the last `wanted`.
const float* feed(llama_context* context, llama_batch_ext* batch, std::span<const Index> tokens,
                  llama_pos kept, Index wanted) {
  llama_memory_seq_rm(llama_get_memory(context), 0, kept, -1);
  llama_batch_ext_clear(batch);
  for (llama_pos at = kept; at < std::ssize(tokens); ++at) {
    const int entry = llama_batch_ext_add_token(batch, 0, tokens[at]);
    llama_batch_ext_set_pos(batch, entry, &at);
    llama_batch_ext_set_output_logits(batch, entry, at + wanted >= std::ssize(tokens));
  }
  if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) {
    throw std::runtime_error("llama_process failed");
  }
  return llama_get_logits(context);
}

void measure_settings(const Case& spec, ModelWorkload& w, llama_model* model, Settings settings) {
  const llama_context_ptr context = make_context(spec, model, settings);
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  if (w.cached > 0) feed(context.get(), batch.get(), std::span(w.tokens).first(w.cached), 0, 1);

  const std::string method =
      std::string(settings.flash_attention ? "flash-" : "") + ggml_type_name(settings.cache);
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const float* logits = nullptr;
  const auto call = [&](Index) {
    logits = feed(context.get(), batch.get(), w.tokens, w.cached, 1);
  };
  measure(spec, method, w, call, [&] { w.output.assign(logits, logits + vocabulary); });
}

// With an f32 cache, as ours has, so that only the weights and activations are rounded.
void measure_perplexity(const Case& spec, llama_model* model) {
  const llama_context_ptr context = make_context(spec, model, {false, GGML_TYPE_F32});
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  report_perplexity(spec, [&](std::span<const Index> window) {
    const float* logits = feed(context.get(), batch.get(), window, 0, std::ssize(window));
    return std::span(logits, window.size() * vocabulary);
  });
}

void run(const Case& spec) {
  const llama_model_ptr model = load_model(spec);
  if (spec.text("family") == "perplexity") return measure_perplexity(spec, model.get());
  ModelWorkload w(spec);
  w.tolerance = std::max(w.tolerance, 1e-2);  // It may keep keys and values in f16.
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
