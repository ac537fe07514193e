// Reads a JSON list of token lists on stdin, and writes the JSON list of their embeddings.
#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <vector>

#include "minilm/minilm.hpp"

namespace minilm = examples::minilm;

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: echo '[[101, 7592, 102]]' | kdispatch_minilm MODEL_FOLDER\n";
    return 2;
  }
  minilm::Model model(argv[1], kdispatch::Config::from_env());
  const auto sentences = nlohmann::json::parse(std::cin).get<std::vector<minilm::Tokens>>();
  std::cout << nlohmann::json(model.embed(sentences)) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "minilm: " << error.what() << '\n';
  return 1;
}
