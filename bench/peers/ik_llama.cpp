// A decoder of one sequence under ik_llama.cpp, whose interface is that of an older llama.cpp.
#include <memory>
#include <vector>

#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"
#include "peers/llama_contestant.hpp"

namespace bench {
namespace {

class Engine {
 public:
  // `repacks` is its option -rtr.
  Engine(const Case& spec, bool repacks, bool flash_attention)
      : batch_(llama_batch_init(static_cast<int>(spec.integer("length")), 0, 1)) {
    llama_model_params loading = llama_model_default_params();
    loading.use_mmap = false;  // into its own memory, as ours is
    loading.repack_tensors = repacks;
    loading.n_gpu_layers = 0;
    model_.reset(llama_model_load_from_file(gguf_file(spec).c_str(), loading));
    if (!model_) throw std::runtime_error("ik_llama.cpp could not load the model");

    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = params.n_ubatch = 512;
    params.n_threads = params.n_threads_batch = spec.threads();
    params.flash_attn = flash_attention;
    context_.reset(llama_init_from_model(model_.get(), params));
    if (!context_) throw std::runtime_error("ik_llama.cpp could not make a context");
  }
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { llama_batch_free(batch_); }

  // Keeps the first `kept` tokens in the cache, and appends the rest. Returns the logits that
  // follow each of the last `wanted`.
  std::span<const float> feed(std::span<const Index> tokens, Index kept, Index wanted) {
    llama_kv_cache_seq_rm(context_.get(), 0, static_cast<llama_pos>(kept), -1);
    batch_.n_tokens = static_cast<int>(std::ssize(tokens) - kept);
    for (int i = 0; i < batch_.n_tokens; ++i) {
      batch_.token[i] = static_cast<llama_token>(tokens[kept + i]);
      batch_.pos[i] = static_cast<llama_pos>(kept + i);
      batch_.n_seq_id[i] = 1;
      batch_.seq_id[i][0] = 0;
      batch_.logits[i] = i + wanted >= batch_.n_tokens ? 1 : 0;
    }
    if (llama_decode(context_.get(), batch_) != 0) throw std::runtime_error("llama_decode failed");
    return {llama_get_logits(context_.get()),
            static_cast<std::size_t>(wanted * llama_n_vocab(model_.get()))};
  }

 private:
  llama_batch batch_;
  std::unique_ptr<llama_model, void (*)(llama_model*)> model_{nullptr, llama_free_model};
  std::unique_ptr<llama_context, void (*)(llama_context*)> context_{nullptr, llama_free};
};

void measure_settings(const Case& spec, ModelWorkload& w, bool repacks, bool flash_attention) {
  const std::string method =
      std::string(repacks ? "rtr" : "plain") + (flash_attention ? "-flash" : "");
  if (spec.has("method") && spec.text("method") != method) return;
  Engine engine(spec, repacks, flash_attention);
  if (w.cached > 0) engine.feed(std::span(w.tokens).first(w.cached), 0, 1);
  std::span<const float> logits;
  const auto call = [&](Index) { logits = engine.feed(w.tokens, w.cached, 1); };
  measure(spec, method, w, call, [&] { w.output.assign(logits.begin(), logits.end()); });
}

void run(const Case& spec) {
  if (spec.text("family") == "perplexity") {
    Engine engine(spec, false, true);  // its defaults
    return report_perplexity(spec, [&](std::span<const Index> window) {
      return engine.feed(window, 0, std::ssize(window));
    });
  }
  ModelWorkload w(spec);
  for (const bool repacks : {false, true}) {
    for (const bool flash_attention : {true, false})
      measure_settings(spec, w, repacks, flash_attention);
  }
}

}  // namespace
}  // namespace bench

int main() { return bench::serve_llama(bench::run); }
