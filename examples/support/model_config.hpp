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
#include <system_error>
#include <utility>

#include "support/json.hpp"

namespace examples {

/// Every fault of the file is a std::runtime_error that names the file and the cause.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& folder, const char* name = "config.json")
      : path_(folder / name) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path_, error);
    if (error) fail("cannot open the file: " + error.message());
    if (size > most_json_bytes) fail("the file is larger than the limit of 100 MB");
    std::string text(size, '\0');
    if (!std::ifstream(path_, std::ios::binary).read(text.data(), std::ssize(text))) {
      fail("cannot read the file");
    }
    try {
      settings_ = parse_object(text);
    } catch (const JsonError& damage) {
      fail(std::string("the file is damaged: ") + damage.what());
    }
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
      fail(key + " is " + brief(value) + ", expected a positive 32-bit integer");
    }
    return value.get<std::int64_t>();
  }

  [[nodiscard]] float number(const std::string& key) const {
    const nlohmann::json& value = at(key);
    if (!value.is_number() || std::abs(value.get<double>()) > std::numeric_limits<float>::max()) {
      fail(key + " is " + brief(value) + ", expected a number that a float can hold");
    }
    return value.get<float>();
  }

  [[nodiscard]] float not_negative(const std::string& key) const {
    const float value = number(key);
    if (value < 0) fail(key + " is " + brief(at(key)) + ", expected 0 or more");
    return value;
  }

  [[nodiscard]] float positive(const std::string& key) const {
    const float value = number(key);
    if (!std::isnormal(value) || value < 0) {
      fail(key + " is " + brief(at(key)) + ", expected a positive number");
    }
    return value;
  }

  [[nodiscard]] std::string text(const std::string& key) const {
    const nlohmann::json& value = at(key);
    if (!value.is_string()) fail(key + " is " + brief(value) + ", expected a string");
    return value.get<std::string>();
  }

  /// One string of a list.
  [[nodiscard]] std::string text(const std::string& key, std::size_t index) const {
    const nlohmann::json& list = at(key);
    if (!list.is_array() || index >= list.size() || !list[index].is_string())
      fail(key + " is " + brief(list) + ", expected a string at place " + std::to_string(index));
    return list[index].get<std::string>();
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
    if (at(key) != expected) fail(key + " is " + brief(at(key)) + ", expected " + expected.dump());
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
