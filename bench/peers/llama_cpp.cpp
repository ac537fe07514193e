// A decoder under llama.cpp. These are the calls that llama-bench times.
#include <llama-cpp.h>

#include <array>
#include <map>

#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"
#include "peers/llama_contestant.hpp"

namespace bench {
namespace {

struct Settings {
  bool flash_attention;
  ggml_type cache;
  bool repack = true;  // the weights, for this CPU; its plain kernels can be faster on many rows

  std::string method() const {
    return std::string(repack ? "" : "plain-") + (flash_attention ? "flash-" : "") +
           ggml_type_name(cache);
  }
};

constexpr std::array<Settings, 4> attention_settings{
    {{false, GGML_TYPE_F16}, {false, GGML_TYPE_F32}, {true, GGML_TYPE_F16}, {true, GGML_TYPE_F32}}};

// Runs llama.cpp's own quantizer, unless the file is there already.
std::filesystem::path model_file(const Case& spec) {
  const std::string& weights = spec.text("weights");
  std::filesystem::path target = gguf_file(spec);
  if (std::filesystem::exists(target)) return target;

  const std::map<std::string, llama_ftype> types{{"f32", LLAMA_FTYPE_ALL_F32},
                                                 {"int8", LLAMA_FTYPE_MOSTLY_Q8_0},
                                                 {"int4", LLAMA_FTYPE_MOSTLY_Q4_0}};
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = types.at(weights);
  params.pure = true;  // The Q4_0 preset would give the tied embedding 8 bits; ours has 4.
  const std::filesystem::path source = model_folder(spec) / "f16.gguf";
  const std::filesystem::path draft = model_folder(spec) / ("part-" + weights + ".gguf");
  if (llama_model_quantize(source.c_str(), draft.c_str(), &params) != 0) {
    throw std::runtime_error("llama.cpp could not quantize the model");
  }
  std::filesystem::rename(draft, target);
  return target;
}

llama_model_ptr load_model(const Case& spec, bool repack) {
  llama_model_params params = llama_model_default_params();
  params.load_mode = LLAMA_LOAD_MODE_NONE;  // into its own memory, as ours is
  params.use_extra_bufts = repack;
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

double measure_settings(const Case& spec, ModelWorkload& w, llama_model* model, Settings settings) {
  const llama_context_ptr context = make_context(spec, model, settings);
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  if (w.cached > 0) feed(context.get(), batch.get(), std::span(w.tokens).first(w.cached), 0, 1);

  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const float* logits = nullptr;
  const auto calls = [&](Index count) {
    for (; count > 0; --count) logits = feed(context.get(), batch.get(), w.tokens, w.cached, 1);
  };
  return measure_calls(spec, settings.method(), w, calls,
                       [&] { w.output.assign(logits, logits + vocabulary); });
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

// Finds the fastest attention on repacked weights, and then tries that on plain ones.
void search_settings(const Case& spec, ModelWorkload& w) {
  llama_model_ptr model = load_model(spec, true);
  std::map<double, Settings> by_time;
  for (const Settings& settings : attention_settings) {
    by_time.emplace(measure_settings(spec, w, model.get(), settings), settings);
  }
  Settings plain = by_time.begin()->second;
  plain.repack = false;
  model.reset();
  measure_settings(spec, w, load_model(spec, false).get(), plain);
}

Settings settings_named(const std::string& method) {
  for (Settings settings : attention_settings) {
    settings.repack = !method.starts_with("plain-");
    if (settings.method() == method) return settings;
  }
  throw std::invalid_argument("no settings are called " + method);
}

void run(const Case& spec) {
  if (spec.text("family") == "perplexity") {
    return measure_perplexity(spec, load_model(spec, true).get());
  }
  ModelWorkload w(spec);
  w.tolerance = std::max(w.tolerance, 1e-2);  // It may keep keys and values in f16.
  if (!spec.has("method")) return search_settings(spec, w);
  const Settings settings = settings_named(spec.text("method"));
  measure_settings(spec, w, load_model(spec, settings.repack).get(), settings);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_llama(bench::run); }
