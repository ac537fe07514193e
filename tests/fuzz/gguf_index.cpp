// The index of a GGUF file that generate's Python hands to its C++: settings, and tensors' places.
#include "fuzz/tiny_model.hpp"
#include "generate/gguf.hpp"

namespace fuzz::gguf_index {

constexpr std::size_t file_size = 1 << 15;

void run(std::string_view input) {
  Json index;
  try {
    index = examples::parse_object(input);
  } catch (const examples::JsonError&) {
    return;
  }
  is_taken([&] { check_model(generate::read_gguf(folder() / "model.gguf", index)); });
}

/// It also writes the file, which starts with zeros and then has ordinary numbers of any type.
std::vector<std::string> seeds() {
  write_file(folder() / "model.gguf", std::string(32, '\0') + std::string(file_size, '\x3F'));
  std::vector<std::string> all;
  for (const Json& config : tiny_configs()) {
    auto shapes = Wanted(config, true).shapes;
    if (config["model_type"] == "llama") shapes["rope_freqs.weight"] = {8};
    Json tensors;
    std::int64_t end = 32;
    for (const auto& [name, shape] : shapes) {
      const bool has_floats = shape.size() == 1 || shape.back() % 32 != 0;
      const auto type = has_floats ? kdispatch::GgufType::F32 : kdispatch::GgufType::Q4_0;
      const std::int64_t size = elements_of(shape) * (has_floats ? 128 : 18) / 32;
      tensors[name] = {{"type", type}, {"shape", shape}, {"offset", end}, {"size", size}};
      end += size;
    }
    all.push_back(Json{{"config", config}, {"tensors", tensors}}.dump());
    generate::read_gguf(folder() / "model.gguf", Json::parse(all.back()));  // it must be sound
  }
  return all;
}

const Registered target({"gguf_index", Input::Text, seeds, run});

}  // namespace fuzz::gguf_index
