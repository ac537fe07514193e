// Converts the structs of fields.hpp to JSON and back. An error names the field at fault.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include <limits>
#include <string>
#include <type_traits>

#include "kdispatch/tune/fields.hpp"

namespace kdispatch::detail {

inline constexpr int max_tuning_depth = 16;
/// About three times the values in a file with the most entries. The limit bounds memory: a value
/// of 2 bytes in the text takes up to 100 once parsed.
inline constexpr int max_tuning_values = 1 << 19;

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

/// The one field that a file may lack. It is written only when it is true.
inline constexpr const char* optional_flag = "quantize_activations";

template <class T>
OrderedJson as_json(T value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value, words_for(value)));
  } else if constexpr (std::integral<T> || std::same_as<T, std::string>) {
    return value;
  } else {
    OrderedJson object;
    if constexpr (Tunable<T>) object["op"] = tunable_op_names[TunableProblem(value).index()];
    for_each_field(value, [&](const char* name, auto& field) { object[name] = as_json(field); });
    if (!object.value(optional_flag, true)) object.erase(optional_flag);
    return object;
  }
}

/// A JSON value with its path for messages, such as entries[0].problem.m.
struct JsonField {
  const Json* json;
  std::string name;

  [[noreturn]] void refuse(const std::string& expected) const {
    fail(name.empty() ? "the file" : name, " is ", json->dump(-1, ' ', true).substr(0, 60),
         ", expected ", expected);
  }

  JsonField operator[](const char* key) const {
    if (!json->is_object()) refuse("an object");
    const std::string inner = name.empty() ? key : name + '.' + key;
    if (!json->contains(key)) fail(inner, " is missing");
    return {&json->at(key), inner};
  }

  std::size_t word(Words words) const {
    std::string valid;
    for (std::size_t index = 0; index < words.size(); ++index) {
      if (json->is_string() && json->get<std::string>() == words[index]) return index;
      valid.append(index == 0 ? "one of " : ", ").append(words[index]);
    }
    refuse(valid);
  }

  template <class T>
  void read(T& value) const {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(word(words_for(value)));
    } else if constexpr (std::same_as<T, bool>) {
      if (!json->is_boolean()) refuse("true or false");
      json->get_to(value);
    } else if constexpr (std::same_as<T, std::string>) {
      if (!json->is_string()) refuse("a string");
      json->get_to(value);
    } else if constexpr (std::integral<T>) {
      constexpr std::uint64_t most = std::numeric_limits<T>::max();
      if (!json->is_number_unsigned() || json->get<std::uint64_t>() > most)
        refuse("a whole number from 0 to " + std::to_string(most));
      json->get_to(value);
    } else {
      for_each_field(value, [this](const char* key, auto& field) {
        if (json->contains(key) || std::string_view(key) != optional_flag) (*this)[key].read(field);
      });
    }
  }
};

/// Parses the text, after checking its nesting and its number of values against the limits.
inline Json parse_json(const std::string& text) {
  int depth = 0;
  int values = 1;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\0') fail("the file is damaged: it holds a zero byte");
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (!in_string && (letter == ']' || letter == '}')) --depth;
    if (!in_string && (letter == '[' || letter == '{') && ++depth > max_tuning_depth)
      fail("the nesting is deeper than the limit of ", max_tuning_depth);
    if (!in_string && (letter == ',' || letter == '[' || letter == '{') &&
        ++values > max_tuning_values)
      fail("there are more values than the limit of ", max_tuning_values);
  }
#ifdef __cpp_exceptions
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("the file is damaged: ", message.substr(message.find("] ") + 2, 200));
  }
#else
  Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) fail("the file is damaged: it is not valid JSON");
  return json;
#endif
}

}  // namespace kdispatch::detail
