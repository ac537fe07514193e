// The examples' models, as they are.
#include <sys/resource.h>

#include "classify/resnet.hpp"
#include "generate/decoder.hpp"
#include "generate/folder.hpp"
#include "generate/gguf.hpp"
#include "harness/model_workload.hpp"
#include "harness/perplexity.hpp"
#include "harness/speech_workload.hpp"
#include "minilm/minilm.hpp"
#include "ours/contestant.hpp"
#include "transcribe/transcript.hpp"

namespace bench {
namespace {

namespace generate = examples::generate;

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

generate::Model read_decoder(const Case& spec, const kd::Config& config) {
  const std::string& weights = spec.text("weights");
  if (std::ifstream settings(model_folder(spec) / "settings.json"); settings) {
    return generate::read_folder(model_folder(spec), nlohmann::json::parse(settings),
                                 examples::weight_type_named(weights), config);
  }
  std::ifstream index(gguf_file(spec).concat(".index.json"));
  if (!index) throw std::runtime_error(gguf_file(spec).string() + ".index.json is missing");
  return generate::read_gguf(gguf_file(spec), nlohmann::json::parse(index), config);
}

// Returns the logits that follow the last `wanted` tokens, which are within its last chunk.
std::span<const float> feed(generate::Decoder& decoder, generate::Sequence& sequence,
                            generate::Tokens tokens, Index wanted = 1) {
  constexpr std::size_t chunk = generate::Decoder::chunk;
  for (; tokens.size() > chunk; tokens = tokens.subspan(chunk))
    decoder.step(std::array{generate::Piece{&sequence, tokens.first(chunk), 0}});
  const auto logits = decoder.step(std::array{generate::Piece{&sequence, tokens, wanted}});
  return {logits.data(), logits.data() + logits.size()};
}

void run_perplexity(const Case& spec, const kd::Config& config) {
  const auto cache = examples::cache_type_named(spec.has("cache") ? spec.text("cache") : "f32");
  generate::Decoder decoder(read_decoder(spec, config), std::array{spec.integer("length")}, cache,
                            config);
  generate::Sequence sequence;
  report_perplexity(spec, [&](generate::Tokens window) {
    decoder.release(sequence);
    return feed(decoder, sequence, window, std::ssize(window));
  });
}

void measure_decoder(const Case& spec, const kd::Config& config, ModelWorkload& w,
                     const generate::Model& model, const std::string& cache) {
  // The cache fills on all threads.
  generate::Decoder decoder(model, std::vector(w.batch, w.length),
                            examples::cache_type_named(cache), with_threads(config, 0));
  std::vector<generate::Sequence> sequences(w.batch);
  std::vector<generate::Piece> pieces;
  for (generate::Sequence& sequence : sequences) {
    const auto tokens = generate::Tokens(w.tokens).subspan(pieces.size() * w.length, w.length);
    if (w.cached > 0) feed(decoder, sequence, tokens.first(w.cached));
    pieces.push_back({&sequence, tokens.subspan(w.cached), 1});
  }
  decoder.configure(config);
  kd::View<const float, 2> logits;
  const auto call = [&](Index) {
    for (generate::Sequence& sequence : sequences) sequence.length = w.cached;
    logits = decoder.step(pieces);
  };
  measure(spec, cache, w, call,
          [&] { w.output.assign(logits.data(), logits.data() + logits.size()); });
}

void run_decoder(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  const generate::Model model = read_decoder(spec, config);
  if (spec.has("method")) return measure_decoder(spec, config, w, model, spec.text("method"));
  if (!spec.has("any_cache")) return measure_decoder(spec, config, w, model, "f32");
  for (const char* cache : {"f16", "int8"}) measure_decoder(spec, config, w, model, cache);
}

// The process is new, so its peak is that of loading the model and filling the cache.
void run_memory(const Case& spec, const kd::Config& config, ModelWorkload& w) {
  const generate::Model model = read_decoder(spec, config);
  generate::Decoder decoder(model, std::array{w.length}, float{}, config);
  generate::Sequence sequence;
  const std::span<const float> logits = feed(decoder, sequence, w.tokens);
  w.output.assign(logits.begin(), logits.end());
  if (!(w.errors().worst() <= 1)) throw std::runtime_error("wrong result");

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const Index cache = 2 * model.counts.attention * model.kv_heads * w.length * model.head_width;
  const double peak = 1024 * double(usage.ru_maxrss) - double(cache * sizeof(float));
  spec.report_figure("memory", peak / double(std::filesystem::file_size(gguf_file(spec))));
}

void run_resnet(const Case& spec, kd::Config config, ModelWorkload& w) {
  const std::string weights = spec.has("weights") ? spec.text("weights") : "f32";
  if (spec.has("weights") && weights == "f32") config.reproducible = true;  // so no Winograd
  examples::classify::ResNet model(w.folder, config, examples::weight_type_named(weights));
  const std::vector<float> pixels = w.pixels();
  std::span<const float> logits;
  const auto call = [&](Index) { logits = model.classify(pixels); };
  measure(spec, "classify", w, call, [&] { w.output.assign(logits.begin(), logits.end()); });
}

void run_whisper(const Case& spec, const kd::Config& config) {
  namespace transcribe = examples::transcribe;
  SpeechWorkload w(spec);
  transcribe::Whisper whisper(model_folder(spec), examples::weight_type_named(spec.text("weights")),
                              config);
  const transcribe::Rules rules =
      nlohmann::json::parse(std::ifstream(model_folder(spec) / "rules.json"));
  const auto frames = kd::view(w.levels, {whisper.window_frames(), whisper.model().mels});
  const auto call = [&](Index) {
    w.tokens = transcribe::Transcript(whisper, rules, frames).next_window();
  };
  call(0);  // as the peers do
  measure(spec, "transcribe", w, call);
}

void run(const Case& spec) {
  const kd::Config config{.max_threads = spec.threads(),
                          .reproducible = spec.flag("reproducible"),
                          .precision = precision_of(spec)};
  if (spec.text("family") == "perplexity") return run_perplexity(spec, config);
  if (spec.text("family") == "whisper") return run_whisper(spec, config);
  ModelWorkload w(spec);
  if (spec.text("family") == "minilm") run_minilm(spec, config, w);
  if (spec.text("family") == "decoder") run_decoder(spec, config, w);
  if (spec.text("family") == "memory") run_memory(spec, config, w);
  if (spec.text("family") == "resnet") run_resnet(spec, config, w);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
