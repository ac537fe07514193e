// The tensors of a model folder: model.safetensors, or the shards that its index names.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/model_config.hpp"
#include "support/safetensors.hpp"

namespace examples {

class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (!exists(folder_ / whole_name) && exists(folder_ / index_name)) {
      shard_names_ = ModelConfig(folder_, index_name).section("weight_map");
    }
  }

  [[nodiscard]] bool has(const std::string& name) {
    return shard_names_ ? shard_names_->is_set(name) : open(whole_name).has(name);
  }

  /// As in `Safetensors`.
  [[nodiscard]] std::vector<float> read(const std::string& name, const Safetensors::Shape& shape) {
    const std::filesystem::path file = shard_names_ ? shard_names_->text(name) : whole_name;
    // A zero byte would end the name, and so give one file any number of names.
    if (shard_names_ && (file.has_parent_path() || file != file.c_str())) {
      shard_names_->fail(name + " is in " + brief(file.string()) +
                         ", expected a file of this folder");
    }
    return open(file).read(name, shape);
  }

 private:
  Safetensors& open(const std::filesystem::path& file) {
    return files_.try_emplace(file, folder_ / file).first->second;
  }

  static constexpr const char* whole_name = "model.safetensors";
  static constexpr const char* index_name = "model.safetensors.index.json";

  std::filesystem::path folder_;
  std::optional<ModelConfig> shard_names_;
  std::map<std::filesystem::path, Safetensors> files_;
};

}  // namespace examples
