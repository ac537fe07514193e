// The examples' models, as they are.
#include <sys/resource.h>

#include "classify/resnet.hpp"
#include "generate/decoder.hpp"
#include "generate/folder.hpp"
#include "generate/gguf.hpp"
#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"
#include "minilm/minilm.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run_minilm(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  examples::minilm::Model model(w.folder, config);
  std::vector<examples::minilm::Tokens> sentences;
  for (auto first = w.tokens.begin(); first != w.tokens.end(); first += w.length) {
    sentences.emplace_back(first, first + w.length);
  }
  std::vector<examples::minilm::Embedding> embeddings;
  const auto fetch = [&] {
    for (const auto& each : embeddings) w.output.insert(w.output.end(), each.begin(), each.end());
  };
  const auto call = [&](Index) { embeddings = model.embed(sentences); };
  measure(spec, "embed", w, call, fetch);
}

examples::generate::Model read_decoder(const Case& spec, const kd::Config& config) {
  const std::string& weights = spec.text("weights");
  if (weights != "q4_k_m") {
    return examples::generate::read_folder(model_folder(spec),
                                           examples::generate::precision_named(weights), config);
  }
  std::ifstream index(gguf_file(spec).concat(".json"));
  return examples::generate::read_gguf(gguf_file(spec), nlohmann::json::parse(index), config);
}

void run_perplexity(const Case& spec, const kd::Config& config) {
  const examples::generate::Model model = read_decoder(spec, config);
  const Index length = spec.integer("length");
  examples::generate::Decoder decoder(model, length, config);
  std::vector<float> logits(length * model.vocabulary);
  report_perplexity(spec, [&](examples::generate::Tokens window) {
    decoder.rewind(0);
    decoder.feed(window, kd::view(logits, {1, length, model.vocabulary}));
    return std::span<const float>(logits);
  });
}

void run_decoder(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  examples::generate::Decoder decoder(read_decoder(spec, config), w.length, config);
  const examples::generate::Tokens tokens = w.tokens;
  if (w.cached > 0) decoder.feed(tokens.first(w.cached));
  std::span<const float> logits;
  const auto call = [&](Index) {
    decoder.rewind(w.cached);
    logits = decoder.feed(tokens.subspan(w.cached));
  };
  measure(spec, "feed", w, call, [&] { w.output.assign(logits.begin(), logits.end()); });
}

// The process is new, so its peak is that of loading the model and filling the cache.
void run_memory(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  const examples::generate::Model model = read_decoder(spec, config);
  examples::generate::Decoder decoder(model, w.length, config);
  const std::span<const float> logits = decoder.feed(w.tokens);
  w.output.assign(logits.begin(), logits.end());
  if (!(w.error() <= 1)) throw std::runtime_error("wrong result");

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const Index cache = 2 * std::ssize(model.layers) * model.kv_heads * w.length * model.head_width;
  const double peak = 1024 * double(usage.ru_maxrss) - double(cache * sizeof(float));
  spec.report_figure("memory", peak / double(std::filesystem::file_size(gguf_file(spec))));
}

void run_resnet(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  examples::classify::ResNet model(w.folder, config);
  const std::vector<float> pixels = w.pixels();
  std::span<const float> logits;
  const auto call = [&](Index) { logits = model.classify(pixels); };
  measure(spec, "classify", w, call, [&] { w.output.assign(logits.begin(), logits.end()); });
}

void run(const Case& spec) {
  const kd::Config config{.max_threads = spec.threads(), .reproducible = spec.flag("reproducible")};
  if (spec.text("family") == "perplexity") return run_perplexity(spec, config);
  ModelWorkload w(spec);
  if (spec.text("family") == "minilm") run_minilm(spec, config, w);
  if (spec.text("family") == "decoder") run_decoder(spec, config, w);
  if (spec.text("family") == "memory") run_memory(spec, config, w);
  if (spec.text("family") == "resnet") run_resnet(spec, config, w);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
