// Reads and writes tuning files (docs/tuning-files.md). The only header that needs nlohmann-json.
#pragma once

#include <algorithm>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/runtime/system.hpp"
#include "kdispatch/tune/fields.hpp"
#include "kdispatch/tune/files.hpp"
#include "kdispatch/tune/limits.hpp"
#include "kdispatch/tuning_table.hpp"

namespace kdispatch {

/// The table of a tuning file.
struct LoadedTuning : TuningTable {
  /// The calibrated thresholds, if the file has them. They take effect as `Config::kernel`.
  std::optional<KernelConfig> kernel;
};

namespace detail {

inline constexpr int tuning_version = 1;
inline constexpr std::size_t most_tuning_mib = 8;
inline constexpr int most_tuning_depth = 16;
inline constexpr std::size_t most_tuning_entries = 4096;

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;

struct MachineIdentity {
  std::string cpu;
  Isa isa = Isa::Scalar;
  int threads = 0;

  friend bool operator==(const MachineIdentity&, const MachineIdentity&) = default;
};

void for_each_field(MachineIdentity& machine, const auto& visit) {
  visit("cpu", machine.cpu);
  visit("isa", machine.isa);
  visit("threads", machine.threads);
}

inline MachineIdentity this_machine() {
  return {cpu_model(), this_process().machine.isa, this_process().machine.threads};
}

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
    return object;
  }
}

/// A value of a file, and its place for messages.
struct JsonPlace {
  const Json* json;
  std::string name;

  [[noreturn]] void refuse(const std::string& expected) const {
    fail(name.empty() ? "the file" : name, " is ", json->dump(-1, ' ', true).substr(0, 60),
         ", expected ", expected);
  }

  JsonPlace operator[](const char* key) const {
    if (!json->is_object()) refuse("an object");
    const std::string inner = name.empty() ? key : name + '.' + key;
    if (!json->contains(key)) fail(inner, " is missing");
    return {&json->at(key), inner};
  }

  std::size_t word(Words words) const {
    std::string valid;
    for (std::size_t place = 0; place < words.size(); ++place) {
      if (json->is_string() && json->get<std::string>() == words[place]) return place;
      valid.append(place == 0 ? "one of " : ", ").append(words[place]);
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
      for_each_field(value, [this](const char* key, auto& field) { (*this)[key].read(field); });
    }
  }
};

inline void check_entry_count(std::size_t count) {
  if (count > most_tuning_entries)
    fail(count, " entries are more than the limit of ", most_tuning_entries, " in a tuning file");
}

/// Looks at the nesting before the parser builds anything.
inline Json parse_json(const std::string& text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\0') fail("the file is damaged: it holds a zero byte");
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (!in_string && (letter == ']' || letter == '}')) --depth;
    if (!in_string && (letter == '[' || letter == '{') && ++depth > most_tuning_depth)
      fail("the nesting is deeper than the limit of ", most_tuning_depth);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("the file is damaged: ", message.substr(message.find("] ") + 2, 200));
  }
}

inline void check_origin(const JsonPlace& root) {
  Index version = 0;
  root["version"].read(version);
  if (version > tuning_version) {
    fail("version ", version, " needs a newer kdispatch; this one reads version ", tuning_version);
  }
  if (version < 1) root["version"].refuse("1");
  MachineIdentity machine;
  root["machine"].read(machine);
  if (const MachineIdentity here = this_machine(); machine != here) {
    fail("it was measured on another machine, ", as_json(machine).dump().substr(0, 200),
         "; this one is ", as_json(here).dump(), ". Tune into another file here");
  }
}

inline TuningEntry read_entry(const JsonPlace& place) {
  TuningEntry entry{blank_problem(place["problem"]["op"].word(tunable_op_names))};
  std::visit([&](auto& problem) { place["problem"].read(problem); }, entry.problem);
  place["choice"].read(entry.choice);
  try {
    check_tunable(entry.problem);
    check_entry(entry);
  } catch (const Error& error) {
    fail(place.name, ": ", error.what());
  }
  return entry;
}

inline LoadedTuning parse_tuning(const std::string& text) {
  const Json json = parse_json(text);
  const JsonPlace root{&json, ""};
  check_origin(root);
  std::optional<KernelConfig> kernel;
  if (json.contains("kernel")) {
    root["kernel"].read(kernel.emplace());
    check_config({.kernel = *kernel});
  }
  const JsonPlace list = root["entries"];
  if (!list.json->is_array()) list.refuse("an array");
  check_entry_count(list.json->size());
  std::vector<TuningEntry> entries;
  entries.reserve(list.json->size());
  for (const Json& item : *list.json) {
    entries.push_back(read_entry({&item, "entries[" + std::to_string(entries.size()) + ']'}));
  }
  return {TuningTable(entries), kernel};
}

inline std::string tuning_text(std::span<const TuningEntry> entries,
                               const std::optional<KernelConfig>& kernel) {
  OrderedJson json{{"version", tuning_version}, {"machine", as_json(this_machine())}};
  if (kernel) json["kernel"] = as_json(*kernel);
  OrderedJson& list = json["entries"] = OrderedJson::array();
  for (const TuningEntry& entry : entries) {
    list.push_back(
        {{"problem", std::visit([](const auto& one) { return as_json(one); }, entry.problem)},
         {"choice", as_json(entry.choice)}});
  }
  return json.dump(2) + '\n';
}

/// One entry for each problem, in the order of first mention, with the last choice.
inline std::vector<TuningEntry> merge_entries(std::span<const TuningEntry> older,
                                              std::span<const TuningEntry> newer) {
  std::vector<TuningEntry> merged;
  for (const auto entries : {older, newer}) {
    for (const TuningEntry& entry : entries) {
      const auto held = std::ranges::find(merged, entry.problem, &TuningEntry::problem);
      (held == merged.end() ? merged.emplace_back() : *held) = entry;
      check_entry_count(merged.size());
    }
  }
  return merged;
}

}  // namespace detail

/// Throws `Error` for a file that is missing, damaged, of a newer version or of another machine.
inline LoadedTuning load_tuning(const std::filesystem::path& path) {
  const std::string text = detail::read_file(path, detail::most_tuning_mib);
  try {
    return detail::parse_tuning(text);
  } catch (const Error& error) {
    detail::fail(path.string(), ": ", error.what());
  }
}

/// Merges into the file, if there is one, and replaces it atomically. A file that `load_tuning`
/// refuses is left as it is.
inline void save_tuning(const std::filesystem::path& path, std::span<const TuningEntry> entries,
                        const std::optional<KernelConfig>& kernel = std::nullopt) {
  for (const TuningEntry& entry : entries) {
    detail::check_tunable(entry.problem);
    detail::check_entry(entry);
  }
  if (kernel) detail::check_config({.kernel = *kernel});
  detail::replace_file(path, [&] {
    std::error_code error;
    const bool is_new = !std::filesystem::exists(path, error) && !error;
    const LoadedTuning old = is_new ? LoadedTuning{} : load_tuning(path);
    return detail::tuning_text(detail::merge_entries(old.entries(), entries),
                               kernel ? kernel : old.kernel);
  });
}

}  // namespace kdispatch
