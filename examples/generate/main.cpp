// Continues a list of tokens greedily. Reads a JSON request on stdin, and writes a line of JSON for
// each new token, then one that says why it stopped and how long the model took.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "generate/decoder.hpp"
#include "generate/folder.hpp"
#include "generate/gguf.hpp"

namespace generate = examples::generate;

struct Request {
  std::vector<std::int64_t> prompt;
  std::int64_t max_tokens = 1;
  std::vector<std::int64_t> stop_at;
  std::vector<std::size_t> logits_of;  // reported beside each new token
  std::string weights = "f32";         // for a folder
  nlohmann::json gguf;                 // for a file: its index, from gguf_file.py
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Request, prompt, max_tokens, stop_at, logits_of,
                                                weights, gguf)

namespace {

struct Phase {
  std::int64_t tokens = 0;
  double seconds = 0;
};

std::span<const float> timed_feed(generate::Decoder& decoder, generate::Tokens tokens,
                                  Phase& phase) {
  const auto start = std::chrono::steady_clock::now();
  const std::span<const float> logits = decoder.feed(tokens);
  phase.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  phase.tokens += std::ssize(tokens);
  return logits;
}

void print_token(std::int64_t token, std::span<const float> logits, const Request& request) {
  std::cout << R"({"token": )" << token << R"(, "logits": [)";
  const char* separator = "";
  for (const std::size_t wanted : request.logits_of) {
    std::cout << std::exchange(separator, ", ") << logits[wanted];
  }
  std::cout << "]}" << std::endl;
}

/// Returns why it stopped.
const char* continue_prompt(generate::Decoder& decoder, const Request& request, Phase& prefill,
                            Phase& decode) {
  std::span<const float> logits = timed_feed(decoder, request.prompt, prefill);
  for (std::int64_t made = 1;; ++made) {
    const std::int64_t token = std::max_element(logits.begin(), logits.end()) - logits.begin();
    if (!std::isfinite(logits[token])) {
      throw std::runtime_error("the logits are not finite: the model's weights may be damaged");
    }
    if (std::count(request.stop_at.begin(), request.stop_at.end(), token) > 0) return "end";
    print_token(token, logits, request);
    if (made == request.max_tokens) return "max_tokens";
    if (decoder.room() == 0) return "full";
    logits = timed_feed(decoder, {&token, 1}, decode);
  }
}

generate::Model read_model(const std::filesystem::path& path, const Request& request,
                           const kdispatch::Config& config) {
  if (!request.gguf.is_null()) return generate::read_gguf(path, request.gguf, config);
  if (std::filesystem::is_regular_file(path)) {
    throw std::invalid_argument("the request for a GGUF file must hold its index, as \"gguf\"");
  }
  return generate::read_folder(path, generate::precision_named(request.weights), config);
}

void serve(const std::filesystem::path& path, const Request& request) {
  const auto config = kdispatch::Config::from_env();
  generate::Model model = read_model(path, request, config);
  if (request.max_tokens < 1) throw std::invalid_argument("max_tokens must be at least 1");
  for (const std::size_t wanted : request.logits_of) {
    if (std::cmp_greater_equal(wanted, model.vocabulary)) {
      throw std::invalid_argument("logits_of names a token that is not in the vocabulary");
    }
  }
  const std::int64_t limit = model.max_tokens;
  const std::int64_t wanted = std::ssize(request.prompt) + std::min(request.max_tokens, limit);
  generate::Decoder decoder(std::move(model), std::min(wanted, limit), config);
  Phase prefill;
  Phase decode;
  const char* reason = continue_prompt(decoder, request, prefill, decode);
  std::cout << nlohmann::json{{"stopped", reason},
                              {"prefill", {prefill.tokens, prefill.seconds}},
                              {"decode", {decode.tokens, decode.seconds}}}
            << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << R"(usage: echo '{"prompt": [504], "max_tokens": 8}' | kdispatch_generate FOLDER)"
              << '\n';
    return 2;
  }
  serve(argv[1], nlohmann::json::parse(std::cin).get<Request>());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
