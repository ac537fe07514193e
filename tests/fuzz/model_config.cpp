// A model's settings and, after a '|', the index of its shards, as the C++ of generate and minilm
// reads them. The tensors are sound.
#include "fuzz/tiny_model.hpp"
#include "generate/folder.hpp"
#include "minilm/weights.hpp"

namespace fuzz::model_config {

std::map<std::string, Shape> bert_shapes() {
  std::map<std::string, Shape> shapes;
  for (const std::string table : {"word", "position", "token_type"})
    shapes["embeddings." + table + "_embeddings.weight"] = {3, 2};
  shapes["embeddings.LayerNorm.weight"] = shapes["embeddings.LayerNorm.bias"] = {2};
  for (const std::string part :
       {"attention.self.query", "attention.self.key", "attention.self.value",
        "attention.output.dense", "attention.output.LayerNorm", "intermediate.dense",
        "output.dense", "output.LayerNorm"}) {
    shapes["encoder.layer.0." + part + ".weight"] = part.ends_with("Norm") ? Shape{2} : Shape{2, 2};
    shapes["encoder.layer.0." + part + ".bias"] = {2};
  }
  return shapes;
}

void run(std::string_view input) {
  const std::size_t mark = input.find('|');
  const auto model = folder() / (mark == std::string::npos ? "whole" : "shards");
  if (mark != std::string::npos)
    write_file(model / "model.safetensors.index.json", input.substr(mark + 1));
  if (input.find("bert") == std::string::npos) {
    const auto precision = static_cast<examples::WeightType>(input.size() % 5);
    Json settings;
    try {
      settings = examples::parse_object(input.substr(0, mark));
    } catch (const examples::JsonError&) {
      return;
    }
    is_taken([&] { check_model(generate::read_folder(model, settings, precision)); });
    return;
  }
  write_file(folder() / "bert/config.json", input);
  is_taken([&] {
    const auto weights = examples::minilm::read_weights(folder() / "bert");
    require(std::isfinite(weights.embedding_norm.epsilon) && weights.embedding_norm.epsilon >= 0,
            "norms take the epsilon");
  });
}

/// It also writes the tensors of all the seeds.
std::vector<std::string> seeds() {
  std::vector<std::string> all{R"({"model_type": "bert", "hidden_act": "gelu", "hidden_size": 2,
    "intermediate_size": 2, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 3,
    "max_position_embeddings": 3, "type_vocab_size": 3, "layer_norm_eps": 1,
    "position_embedding_type": "absolute"})"};
  std::map<std::string, Shape> shapes;
  Json shards;
  for (const Json& config : tiny_configs()) {
    all.push_back(config.dump());
    shards.clear();
    for (const auto& [name, shape] : Wanted(config, false).shapes) {
      shapes[name] = shape;
      shards[name] = "1";
    }
  }
  all.push_back(all.back() + '|' + Json{{"weight_map", shards}}.dump());
  for (const char* name : {"whole", "shards", "bert"})
    std::filesystem::create_directories(folder() / name);
  write_file(folder() / "whole/model.safetensors", safetensors_of(shapes));
  write_file(folder() / "shards/1", safetensors_of(shapes));
  write_file(folder() / "bert/model.safetensors", safetensors_of(bert_shapes()));
  return all;
}

const Registered target({"model_config", Input::Text, seeds, run});

}  // namespace fuzz::model_config
