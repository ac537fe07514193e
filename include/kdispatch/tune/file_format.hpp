// Converts between a tuning table and the JSON text of a tuning file (docs/tuning-files.md).
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/runtime/system.hpp"
#include "kdispatch/plan/tuning_table.hpp"
#include "kdispatch/tune/json.hpp"
#include "kdispatch/tune/limits.hpp"

namespace kdispatch {

/// The table of a tuning file.
struct LoadedTuning : TuningTable {
  /// The calibrated thresholds, if the file has them. They take effect as `Config::kernel`.
  std::optional<KernelConfig> kernel;
};

namespace detail {

inline constexpr int tuning_version = 1;
inline constexpr std::size_t max_tuning_mib = 8;
inline constexpr std::size_t max_tuning_entries = 4096;

/// The machine that a file was measured on. The file opens only where all three fields match.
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

/// A build without oneTBB tunes on one thread, so its files record one thread.
inline MachineIdentity this_machine() {
  const Machine& machine = this_process().machine;
  return {cpu_model(), machine.isa, KDISPATCH_WITH_TBB != 0 ? machine.threads : 1};
}

inline void check_entry_count(std::size_t count) {
  if (count > max_tuning_entries)
    fail(count, " entries are more than the limit of ", max_tuning_entries, " in a tuning file");
}

/// Throws for a file of a newer version, or from another machine.
inline void check_origin(const JsonField& root) {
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

inline TuningEntry read_entry(const JsonField& place) {
  TuningEntry entry{blank_problem(place["problem"]["op"].word(tunable_op_names))};
  std::visit([&](auto& problem) { place["problem"].read(problem); }, entry.problem);
  place["choice"].read(entry.choice);
  naming_place(place.name, [&] {
    check_storable(entry.problem);
    check_entry(entry);
  });
  return entry;
}

inline LoadedTuning parse_tuning(const std::string& text) {
  const Json json = parse_json(text);
  const JsonField root{&json, ""};
  check_origin(root);
  std::optional<KernelConfig> kernel;
  if (json.contains("kernel")) {
    root["kernel"].read(kernel.emplace());
    check_config({.kernel = *kernel});
  }
  const JsonField list = root["entries"];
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

/// One entry for each problem, in the order of first mention. The latest choice for it wins.
inline std::vector<TuningEntry> merge_entries(std::span<const TuningEntry> older,
                                              std::span<const TuningEntry> newer) {
  std::vector<TuningEntry> merged;
  for (const auto entries : {older, newer}) {
    for (const TuningEntry& entry : entries) {
      const auto held = std::find_if(merged.begin(), merged.end(), [&](const TuningEntry& one) {
        return one.problem == entry.problem;
      });
      (held == merged.end() ? merged.emplace_back() : *held) = entry;
      check_entry_count(merged.size());
    }
  }
  return merged;
}

}  // namespace detail
}  // namespace kdispatch
