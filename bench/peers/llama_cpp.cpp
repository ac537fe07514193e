// A decoder under llama.cpp. These are the calls that llama-bench times.
#include <llama-cpp.h>

#include <map>
#include <vector>

#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"
#include "peers/llama_contestant.hpp"

namespace bench {
namespace {

constexpr Index most_at_once = 512;

struct Settings {
  bool flash_attention;
  ggml_type cache;
  bool repack = true;    // the weights, for this CPU; its plain kernels can be faster on many rows
  bool unified = false;  // one cache for all sequences

  std::string method() const {
    return std::string(repack ? "" : "plain-") + (unified ? "unified-" : "") +
           (flash_attention ? "flash-" : "") + ggml_type_name(cache);
  }
};

// A long cache is bound by memory, so there 8 bits take the place of 32.
std::vector<Settings> attention_settings(const ModelWorkload& w) {
  std::vector<Settings> all{{false, GGML_TYPE_F16}, {true, GGML_TYPE_F16}};
  if (w.batch > 1 || w.length > most_at_once)
    all.insert(all.end(), {{false, GGML_TYPE_Q8_0}, {true, GGML_TYPE_Q8_0}});
  if (w.length <= most_at_once)
    all.insert(all.end(), {{false, GGML_TYPE_F32}, {true, GGML_TYPE_F32}});
  return all;
}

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
  params.n_seq_max = spec.has("batch") ? spec.integer("batch") : 1;
  params.n_ctx = params.n_seq_max * spec.integer("length");
  if (llama_model_is_hybrid(model)) params.n_ctx += 8192;  // for the tokens of all timed calls
  params.n_batch = params.n_ubatch = std::min<Index>(params.n_ctx, most_at_once);
  params.kv_unified = settings.unified;
  params.n_threads = params.n_threads_batch = spec.threads();
  params.flash_attn_type =
      settings.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v = settings.cache;
  if (!settings.flash_attention && ggml_is_quantized(settings.cache))
    params.type_v = GGML_TYPE_F16;  // a quantized V needs flash attention
  params.no_perf = true;
  llama_context_ptr context(llama_init_from_model(model, params));
  if (!context) throw std::runtime_error("llama.cpp could not make a context");
  return context;
}

using Tokens = std::span<const Index>;

// Keeps the first `kept` tokens of each sequence in the cache, and appends the rest. Returns the
// logits that follow each of their last `wanted`.
const float* feed(llama_context* context, llama_batch_ext* batch,
                  const std::vector<Tokens>& sequences, llama_pos kept, Index wanted) {
  llama_batch_ext_clear(batch);
  for (int sequence = 0; sequence < std::ssize(sequences); ++sequence) {
    const Tokens tokens = sequences[sequence];
    llama_memory_t memory = llama_get_memory(context);
    // A recurrent state cannot be cut back, so there the tokens go on where the last ones ended.
    llama_memory_seq_rm(memory, sequence, kept, -1);
    llama_pos position = llama_memory_seq_pos_max(memory, sequence) + 1;
    for (llama_pos at = kept; at < std::ssize(tokens); ++at, ++position) {
      const int entry = llama_batch_ext_add_token(batch, sequence, tokens[at]);
      llama_batch_ext_set_pos(batch, entry, &position);
      llama_batch_ext_set_output_logits(batch, entry, at + wanted >= std::ssize(tokens));
    }
  }
  if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) {
    throw std::runtime_error("llama_process failed");
  }
  return llama_get_logits(context);
}

std::vector<Tokens> first_tokens(const ModelWorkload& w, Index count) {
  std::vector<Tokens> sequences;
  for (Index at = 0; at < w.batch; ++at) sequences.emplace_back(&w.tokens[at * w.length], count);
  return sequences;
}

// On all threads. A long cache takes minutes to fill, so it is kept in a file.
void fill_cache(const Case& spec, const ModelWorkload& w, llama_context* context,
                llama_batch_ext* batch, Settings settings) {
  const bool is_kept = w.batch == 1 && w.cached > most_at_once;
  const std::string name = Settings{settings.flash_attention, settings.cache}.method();
  const auto file = w.folder / ("llama-cache-" + spec.text("cached") + "-" + name + ".bin");
  llama_token token = 0;
  std::size_t count = 0;
  if (is_kept && llama_state_seq_load_file(context, file.c_str(), 0, &token, 1, &count) > 0) return;

  const int all_threads = static_cast<int>(spec.integer("all_threads"));
  llama_set_n_threads(context, all_threads, all_threads);
  for (Index kept = 0; kept < w.cached; kept += most_at_once / w.batch) {
    const Index end = std::min(kept + most_at_once / w.batch, w.cached);
    feed(context, batch, first_tokens(w, end), static_cast<llama_pos>(kept), 1);
  }
  llama_set_n_threads(context, spec.threads(), spec.threads());
  if (is_kept) llama_state_seq_save_file(context, file.c_str(), 0, &token, 1);
}

double measure_settings(const Case& spec, ModelWorkload& w, llama_model* model, Settings settings) {
  const llama_context_ptr context = make_context(spec, model, settings);
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  fill_cache(spec, w, context.get(), batch.get(), settings);

  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const std::vector<Tokens> sequences = first_tokens(w, w.length);
  const float* logits = nullptr;
  const auto calls = [&](Index count) {
    for (; count > 0; --count) logits = feed(context.get(), batch.get(), sequences, w.cached, 1);
  };
  return measure_calls(spec, settings.method(), w, calls,
                       [&] { w.output.assign(logits, logits + w.batch * vocabulary); });
}

// With an f32 cache, as ours has, so that only the weights and activations are rounded.
void measure_perplexity(const Case& spec, llama_model* model) {
  const llama_context_ptr context = make_context(spec, model, {false, GGML_TYPE_F32});
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const llama_batch_ext_ptr batch(llama_batch_ext_init(context.get()));
  report_perplexity(spec, [&](std::span<const Index> window) {
    const float* logits = feed(context.get(), batch.get(), {window}, 0, std::ssize(window));
    return std::span(logits, window.size() * vocabulary);
  });
}

// Finds the fastest attention on repacked weights, and then tries that on plain ones.
void search_settings(const Case& spec, ModelWorkload& w) {
  llama_model_ptr model = load_model(spec, true);
  std::map<double, Settings> by_time;
  for (const Settings& settings : attention_settings(w)) {
    by_time.emplace(measure_settings(spec, w, model.get(), settings), settings);
  }
  if (w.batch > 1) {
    Settings unified = by_time.begin()->second;
    unified.unified = true;
    by_time.emplace(measure_settings(spec, w, model.get(), unified), unified);
  }
  Settings plain = by_time.begin()->second;
  plain.repack = false;
  model.reset();
  measure_settings(spec, w, load_model(spec, false).get(), plain);
}

Settings settings_named(const ModelWorkload& w, const std::string& method) {
  for (Settings settings : attention_settings(w)) {
    settings.unified = method.find("unified-") != std::string::npos;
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
  const Settings settings = settings_named(w, spec.text("method"));
  measure_settings(spec, w, load_model(spec, settings.repack).get(), settings);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_llama(bench::run); }
