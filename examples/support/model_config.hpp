// Reads the settings in a model's config.json.
#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

namespace examples {

/// Every fault of the file is a std::runtime_error that names the file and the cause.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& folder, const char* name = "config.json")
      : path_(folder / name) {
    std::ifstream file(path_);
    if (!file) fail("cannot open the file");
    settings_ = nlohmann::json::parse(file, nullptr, /*allow_exceptions=*/false);
    if (!settings_.is_object()) fail("the file is not a JSON object");
  }

  /// Settings that were read from `path` by other means.
  static ModelConfig from(nlohmann::json settings, std::filesystem::path path) {
    ModelConfig config;
    config.path_ = std::move(path);
    config.settings_ = std::move(settings);
    if (!config.settings_.is_object()) config.fail("the settings are not a JSON object");
    return config;
  }

  /// The settings that are nested under `key`.
  [[nodiscard]] ModelConfig section(const std::string& key) const {
    return from(at(key), path_.string() + ": " + key);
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

  [[nodiscard]] float positive(const std::string& key) const {
    const float value = number(key);
    if (!std::isnormal(value) || value < 0) {
      fail(key + " is " + at(key).dump() + ", expected a positive number");
    }
    return value;
  }

  [[nodiscard]] std::string text(const std::string& key) const {
    const nlohmann::json& value = at(key);
    if (!value.is_string()) fail(key + " is " + value.dump() + ", expected a string");
    return value.get<std::string>();
  }

  /// False for a setting that is missing, null or false.
  [[nodiscard]] bool is_set(const std::string& key) const {
    return settings_.contains(key) && !at(key).is_null() && at(key) != false;
  }

  [[nodiscard]] bool is_false(const std::string& key) const {
    return settings_.contains(key) && at(key) == false;
  }

  /// Refuses a model whose setting is other than the one that the example implements.
  void require(const std::string& key, const nlohmann::json& expected) const {
    if (at(key) != expected) fail(key + " is " + at(key).dump() + ", expected " + expected.dump());
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(path_.string() + ": " + cause);
  }

 private:
  ModelConfig() = default;

  [[nodiscard]] const nlohmann::json& at(const std::string& key) const {
    if (!settings_.contains(key)) fail(key + " is missing");
    return settings_.at(key);
  }

  std::filesystem::path path_;
  nlohmann::json settings_;
};

}  // namespace examples
