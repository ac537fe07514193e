// Continues lists of tokens. Reads a JSON request on stdin, and writes a line of JSON for each new
// token, then one that says how long the model took. For one `prompt`, that line also says why it
// stopped. For `prompts`, a line says so for each, and those lines name their `sequence`.
//
// The request's first line is an object with at least the fields that reading the model needs. A
// second object may add the others, so that the caller can tokenize in the meantime.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "generate/folder.hpp"
#include "generate/gguf.hpp"
#include "generate/sampler.hpp"
#include "generate/scheduler.hpp"
#include "support/json.hpp"

namespace generate = examples::generate;

struct Request {
  generate::Prompt prompt;
  std::vector<generate::Prompt> prompts;  // in place of `prompt`
  std::int64_t max_tokens = 1;
  std::vector<std::int64_t> stop_at;
  std::vector<std::size_t> logits_of;  // reported beside each new token
  std::string weights = "f32";         // for a folder
  nlohmann::json settings;             // for a folder: from folder.py
  nlohmann::json gguf;                 // for a file: its index, from gguf_file.py
  std::string cache = "f32";
  std::int64_t batch = 16;  // the most sequences at once
  bool reproducible = false;
  bool progress = false;  // asks for a line with the prompts' tokens that have been `read`
  float temperature = 0;  // this and the next two are as in `Sampling`
  std::int64_t top_k = 0;
  double top_p = 1;
  std::uint64_t seed = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Request, prompt, prompts, max_tokens, stop_at,
                                                logits_of, weights, settings, gguf, cache, batch,
                                                reproducible, progress, temperature, top_k, top_p,
                                                seed)

namespace {

class Answers {
 public:
  Answers(const Request& request, std::span<const generate::Prompt> prompts, std::int64_t context)
      : request_(request),
        prompts_(prompts),
        context_(context),
        sampler_({request.temperature, request.top_k, request.top_p}) {
    // An answer does not depend on the other prompts, except that equal prompts draw differently.
    std::map<generate::Prompt, std::uint64_t> seen;
    for (const generate::Prompt& prompt : prompts) {
      std::vector<std::uint64_t> seeds{request.seed, request.seed >> 32U, seen[prompt]++};
      seeds.insert(seeds.end(), prompt.begin(), prompt.end());
      std::seed_seq sequence(seeds.begin(), seeds.end());
      randoms_.emplace_back(sequence);
    }
  }

  /// Writes the next token, and returns it unless the answer ends.
  std::optional<std::int64_t> choose(std::size_t sequence, std::span<const float> logits,
                                     std::int64_t length) {
    const std::int64_t token = sampler_.choose(logits, randoms_[sequence]);
    if (std::ranges::count(request_.stop_at, token) > 0) return stop(sequence, "end");
    print_token(sequence, token, logits);
    const std::int64_t made = length + 1 - std::ssize(prompts_[sequence]);
    if (made == request_.max_tokens) return stop(sequence, "max_tokens");
    if (length == context_) return stop(sequence, "full");
    return token;
  }

  nlohmann::json summary = nlohmann::json::object();

 private:
  void print_token(std::size_t sequence, std::int64_t token, std::span<const float> logits) const {
    std::cout << R"({"token": )" << token;
    if (!request_.prompts.empty()) std::cout << R"(, "sequence": )" << sequence;
    std::cout << R"(, "logits": [)";
    const char* separator = "";
    for (const std::size_t wanted : request_.logits_of) {
      std::cout << std::exchange(separator, ", ") << logits[wanted];
    }
    std::cout << "]}" << std::endl;
  }

  std::nullopt_t stop(std::size_t sequence, const char* reason) {
    if (request_.prompts.empty()) {
      summary["stopped"] = reason;
    } else {
      std::cout << nlohmann::json{{"sequence", sequence}, {"stopped", reason}} << std::endl;
    }
    return std::nullopt;
  }

  const Request& request_;
  std::span<const generate::Prompt> prompts_;
  std::int64_t context_;
  generate::Sampler sampler_;
  std::vector<std::mt19937_64> randoms_;  ///< one for each prompt
};

struct Phase {
  std::int64_t tokens = 0;
  double seconds = 0;
};

void answer(generate::Decoder& decoder, std::span<const generate::Prompt> prompts,
            const Request& request, std::int64_t context) {
  generate::Scheduler scheduler(decoder, prompts);
  Answers answers(request, prompts, context);
  Phase prefill;
  Phase decode;
  std::int64_t answered = 0;  // the tokens of answers in the next step
  for (auto pieces = scheduler.plan(); !pieces.empty(); pieces = scheduler.plan()) {
    const auto start = std::chrono::steady_clock::now();
    const auto logits = decoder.step(pieces);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::int64_t all = 0;
    for (const generate::Piece& piece : pieces) all += std::ssize(piece.tokens);
    // A step that holds both kinds of token is shared by their numbers.
    for (const auto& [phase, tokens] : {std::pair{&prefill, all - answered}, {&decode, answered}}) {
      phase->tokens += tokens;
      phase->seconds += seconds.count() * static_cast<double>(tokens) / static_cast<double>(all);
    }
    if (request.progress && all > answered)
      std::cout << nlohmann::json{{"read", prefill.tokens}} << std::endl;

    answered = 0;
    scheduler.advance(logits, [&](std::size_t sequence, std::span<const float> row, auto length) {
      const std::optional<std::int64_t> token = answers.choose(sequence, row, length);
      answered += token ? 1 : 0;
      return token;
    });
  }
  answers.summary["prefill"] = {prefill.tokens, prefill.seconds};
  answers.summary["decode"] = {decode.tokens, decode.seconds};
  std::cout << answers.summary << '\n';
}

generate::Model read_model(const std::filesystem::path& path, const Request& request,
                           const kdispatch::Config& config) {
  if (!request.gguf.is_null()) return generate::read_gguf(path, request.gguf, config);
  if (std::filesystem::is_regular_file(path)) {
    throw std::invalid_argument("the request for a GGUF file must hold its index, as \"gguf\"");
  }
  if (request.settings.is_null()) {
    throw std::invalid_argument("the request for a folder must hold its \"settings\"");
  }
  return generate::read_folder(path, request.settings, examples::weight_type_named(request.weights),
                               config);
}

void check(const Request& request, std::span<const generate::Prompt> prompts,
           const generate::Model& model) {
  if (request.max_tokens < 1) throw std::invalid_argument("max_tokens must be at least 1");
  if (request.batch < 1) throw std::invalid_argument("batch must be at least 1");
  if (!request.prompts.empty() && !request.prompt.empty())
    throw std::invalid_argument("the request has both prompt and prompts");
  for (const std::size_t wanted : request.logits_of) {
    if (std::cmp_greater_equal(wanted, model.vocabulary)) {
      throw std::invalid_argument("logits_of names a token that is not in the vocabulary");
    }
  }
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    const generate::Prompt& prompt = prompts[index];
    if (prompt.empty() || std::ssize(prompt) > model.max_tokens) {
      const auto name = prompts.size() > 1 ? "prompt " + std::to_string(index + 1) : "the prompt";
      throw std::invalid_argument(name + " has " + std::to_string(prompt.size()) +
                                  " tokens, expected 1 to " + std::to_string(model.max_tokens));
    }
    for (const std::int64_t token : prompt) {
      if (token < 0 || token >= model.vocabulary) {
        throw std::invalid_argument("token " + std::to_string(token) + " is not in the vocabulary");
      }
    }
  }
}

/// Reads an object from stdin, up to the character `end` or to the end of the input.
nlohmann::json read_fields(char end) {
  std::string text;
  std::getline(std::cin, text, end);
  return examples::parse_object(text, {.most_values = SIZE_MAX});  // each token is a value
}

void serve(const std::filesystem::path& path) {
  nlohmann::json fields = read_fields('\n');
  auto request = fields.get<Request>();
  auto config = kdispatch::Config::from_env();
  config.reproducible = request.reproducible;
  generate::Model model = read_model(path, request, config);
  if (!(std::cin >> std::ws).eof()) {
    fields.update(read_fields('\0'));
    request = fields.get<Request>();
  }
  const examples::CacheType cache = examples::cache_type_named(request.cache);
  const auto prompts = request.prompts.empty() ? std::span(&request.prompt, 1) : request.prompts;
  check(request, prompts, model);

  // With room for the longest sequences together, none ever waits for a page.
  const std::int64_t context = model.max_tokens;
  std::vector<std::int64_t> lengths;
  for (const generate::Prompt& prompt : prompts)
    lengths.push_back(
        std::min(std::ssize(prompt) + std::min(request.max_tokens, context), context));
  std::ranges::sort(lengths, std::greater());
  lengths.resize(std::min(std::ssize(lengths), request.batch));
  generate::Decoder decoder(std::move(model), lengths, cache, config);
  answer(decoder, prompts, request, context);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: kdispatch_generate MODEL < REQUEST; ./run example generate writes one\n";
    return 2;
  }
  serve(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
