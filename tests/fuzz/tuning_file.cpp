// Fuzzes the parser of tuning files. Every table that loads must be usable for planning, and must
// be unchanged after it is written and read again.
#include <kdispatch/tune/file_format.hpp>

#include "fuzz/use_problems.hpp"

namespace fuzz::tuning_file {

void run(std::string_view input) {
  kd::LoadedTuning read;
  try {
    read = kd::detail::parse_tuning(std::string(input));
  } catch (const kd::Error&) {
    return;
  }
  const kd::RuntimeDispatcher dispatcher{{.kernel = read.kernel.value_or(kd::KernelConfig{})},
                                         read};
  for (const kd::TuningEntry& entry : read.entries()) plan(dispatcher, entry.problem, input.size());
  const auto again = kd::detail::parse_tuning(kd::detail::tuning_text(read.entries(), read.kernel));
  require(std::ranges::equal(again.entries(), read.entries()) && again.kernel == read.kernel,
          "a file that is saved again holds the same");
}

/// The seeds are version1.json under this machine's name, each of its entries on each path, and a
/// product of each type.
std::vector<std::string> seeds() {
  auto file = kd::detail::Json::parse(read_file(FUZZ_TESTS "/tune/version1.json"));
  file["machine"] = kd::detail::Json::parse(as_json(kd::detail::this_machine()).dump());
  std::vector<std::string> all{file.dump()};
  const auto add = [&](kd::detail::Json entry, const char* part, const char* key, auto word) {
    entry[part][key] = word;
    file["entries"] = kd::detail::Json::array({entry});
    all.push_back(file.dump());
  };
  auto entries = file["entries"];
  for (const auto& entry : entries) {
    for (const std::string_view path : kd::detail::path_names) add(entry, "choice", "path", path);
  }
  entries[0]["problem"]["k"] = 256;
  for (const std::string_view type : kd::detail::element_type_names) {
    entries[0]["problem"]["quantize_activations"] = all.size() % 2 == 0;
    add(entries[0], "problem", "type", type);
  }
  return all;
}

const Registered target({"tuning_file", Input::Text, seeds, run});

}  // namespace fuzz::tuning_file
