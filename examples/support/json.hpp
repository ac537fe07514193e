// JSON from a file that nobody vouches for. Each fault is a JsonError that names the cause.
#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace examples {

/// The limit that safetensors sets for its header.
inline constexpr std::uint64_t most_json_bytes = 100'000'000;

struct JsonError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct JsonRules {
  /// A value of 2 bytes takes up to 100 when parsed. A tensor has about 8 values.
  std::size_t most_values = std::size_t{1} << 20;
  /// Of two equal names at the top, the parser keeps the last, and says nothing.
  bool unique_names = false;
};

/// Passes over a text, and builds nothing.
class JsonCheck final : public nlohmann::json::json_sax_t {
 public:
  explicit JsonCheck(const JsonRules& rules) : rules_(rules) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(std::int64_t /*value*/) override { return count(); }
  bool number_unsigned(std::uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return depth_-- > 0; }

  bool key(std::string& name) override {
    if (rules_.unique_names && depth_ == 1 && !names_.insert(name).second) {
      throw JsonError("it repeats the name " + name);
    }
    return true;
  }

  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    throw JsonError(std::string(error.what()).substr(0, 200));
  }

 private:
  static constexpr int most_depth = 64;  // values are copied, compared and printed by recursion

  bool count() {
    if (++values_ <= rules_.most_values) return true;
    throw JsonError("it has more values than the limit of " + std::to_string(rules_.most_values));
  }

  bool enter() {
    if (++depth_ <= most_depth) return count();
    throw JsonError("it is nested deeper than the limit of " + std::to_string(most_depth));
  }

  JsonRules rules_;
  std::size_t values_ = 0;
  int depth_ = 0;
  std::set<std::string> names_;
};

inline nlohmann::json parse_object(std::string_view text, const JsonRules& rules = {}) {
  JsonCheck check(rules);
  nlohmann::json::sax_parse(text, &check);
  auto json = nlohmann::json::parse(text);
  if (!json.is_object()) throw JsonError("it is not a JSON object");
  return json;
}

/// The value, for a message.
inline std::string brief(const nlohmann::json& value) {
  constexpr std::size_t longest = 80;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

/// The library's own conversion takes 1.5 for 1, and 2^32 + 1 for a 32-bit 1.
template <class T>
T integer(const nlohmann::json& value) {
  const bool fits = value.is_number_unsigned()
                        ? std::in_range<T>(value.get<std::uint64_t>())
                        : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>());
  if (!fits) throw JsonError(brief(value) + " is not a whole number, or is out of range");
  return value.get<T>();
}

inline std::vector<std::int64_t> integers(const nlohmann::json& list) {
  if (!list.is_array()) throw JsonError(brief(list) + " is not a list");
  std::vector<std::int64_t> values;
  for (const nlohmann::json& item : list) values.push_back(integer<std::int64_t>(item));
  return values;
}

}  // namespace examples
