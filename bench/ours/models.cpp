// The examples' models, as they are.
#include "classify/resnet.hpp"
#include "generate/decoder.hpp"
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

examples::generate::Weights decoder_weights(const Case& spec) {
  return examples::generate::read_weights(
      model_folder(spec), examples::generate::precision_named(spec.text("weights")));
}

void run_perplexity(const Case& spec, const kd::Config& config) {
  const examples::generate::Weights weights = decoder_weights(spec);
  const Index length = spec.integer("length");
  examples::generate::Decoder decoder(weights, length, config);
  std::vector<float> logits(length * weights.vocabulary);
  report_perplexity(spec, [&](examples::generate::Tokens window) {
    decoder.rewind(0);
    decoder.feed(window, kd::view(logits, {1, length, weights.vocabulary}));
    return std::span<const float>(logits);
  });
}

void run_decoder(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  examples::generate::Decoder decoder(decoder_weights(spec), w.length, config);
  const examples::generate::Tokens tokens = w.tokens;
  if (w.cached > 0) decoder.feed(tokens.first(w.cached));
  std::span<const float> logits;
  const auto call = [&](Index) {
    decoder.rewind(w.cached);
    logits = decoder.feed(tokens.subspan(w.cached));
  };
  measure(spec, "feed", w, call, [&] { w.output.assign(logits.begin(), logits.end()); });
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
  if (spec.text("family") == "resnet") run_resnet(spec, config, w);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
