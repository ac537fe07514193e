// Reads and writes tuning files (docs/tuning-files.md). The only header that needs nlohmann-json.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "kdispatch/tune/file_format.hpp"
#include "kdispatch/tune/files.hpp"

namespace kdispatch {

/// Reads a tuning file. Include `<kdispatch/tuning_file.hpp>` for it. Throws `Error` for a file
/// that is missing, damaged, of a newer version or of another machine.
inline LoadedTuning load_tuning(const std::filesystem::path& path) {
  const std::string text = detail::read_file(path, detail::max_tuning_mib);
  return detail::naming_place(detail::path_text(path), [&] { return detail::parse_tuning(text); });
}

/// Writes entries, and thresholds if given, to a tuning file. Merges into the file, if there is
/// one, and replaces it atomically. A file that `load_tuning` refuses is left as it is.
inline void save_tuning(const std::filesystem::path& path, std::span<const TuningEntry> entries,
                        const std::optional<KernelConfig>& kernel = std::nullopt) {
  for (const TuningEntry& entry : entries) {
    detail::check_storable(entry.problem);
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

#include "kdispatch/base/restore_macros.hpp"
