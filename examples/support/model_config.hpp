// Reads the settings in a model's config.json.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>

namespace examples {

/// Every fault of the file is a std::runtime_error that names the file and the cause.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& folder) : path_(folder / "config.json") {
    std::ifstream file(path_);
    if (!file) fail("cannot open the file");
    settings_ = nlohmann::json::parse(file, nullptr, /*allow_exceptions=*/false);
    if (!settings_.is_object()) fail("the file is not a JSON object");
  }

  /// A positive whole number, small enough that the product of two cannot overflow.
  [[nodiscard]] std::int64_t size(const std::string& key) const {
    const nlohmann::json& value = at(key);
    if (!value.is_number_integer() || value < 1 || value > std::numeric_limits<int>::max()) {
      fail(key + " is " + value.dump() + ", expected a positive 32-bit integer");
    }
    return value.get<std::int64_t>();
  }

  [[nodiscard]] float number(const std::string& key) const {
    const nlohmann::json& value = at(key);
    if (!value.is_number()) fail(key + " is " + value.dump() + ", expected a number");
    return value.get<float>();
  }

  /// False for a setting that is missing, null or false.
  [[nodiscard]] bool is_set(const std::string& key) const {
    return settings_.contains(key) && !at(key).is_null() && at(key) != false;
  }

  /// Refuses a model whose setting is other than the one that the example implements.
  void require(const std::string& key, const nlohmann::json& expected) const {
    if (at(key) != expected) fail(key + " is " + at(key).dump() + ", expected " + expected.dump());
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(path_.string() + ": " + cause);
  }

 private:
  [[nodiscard]] const nlohmann::json& at(const std::string& key) const {
    if (!settings_.contains(key)) fail(key + " is missing");
    return settings_.at(key);
  }

  std::filesystem::path path_;
  nlohmann::json settings_;
};

}  // namespace examples
