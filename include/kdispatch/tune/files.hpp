// Reads a whole file within a size limit, and replaces a file atomically, so that a crash or a
// second writer never leaves half a tuning file.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/tune/posix_file.hpp"
#include "kdispatch/tune/windows_file.hpp"

namespace kdispatch::detail {

[[noreturn]] inline void fail_on_file(const std::filesystem::path& path, const char* action,
                                      std::error_code cause = last_file_error()) {
  fail(path_text(path), ": cannot ", action, " it: ", cause.message());
}

inline std::string read_file(const std::filesystem::path& path, std::size_t max_mib) {
  const File file(path);
  if (!file.is_open()) fail_on_file(path, "read");
  const auto size = static_cast<std::size_t>(file.size());
  std::string text;
  std::string block(std::size_t{1} << 16, '\0');
  // A pipe reports no size, so the limit also applies to the bytes read so far.
  while (size <= max_mib << 20 && text.size() <= max_mib << 20) {
    const std::int64_t count = file.read_some(block);
    if (count == 0) return text;
    if (count < 0) fail_on_file(path, "read");
    text.append(block, 0, static_cast<std::size_t>(count));
  }
  fail(path_text(path), ": the file is larger than the limit of ", max_mib, " MiB");
}

/// The file that writing to `path` replaces, at the end of any symbolic links. Throws unless it can
/// be written.
inline std::filesystem::path writable_target(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::path target = fs::path(".") / path;
  for (int links = 0; fs::is_symlink(target, ignored); ++links) {
    if (links == 40)
      fail_on_file(path, "write", std::make_error_code(std::errc::too_many_symbolic_link_levels));
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  if (fs::exists(target, ignored)) {
    if (!fs::is_regular_file(target, ignored)) fail(path_text(path), ": it is not a regular file");
    if (!may_write(target)) fail_on_file(path, "write");
  }
  if (!may_write(target.parent_path() / ".")) fail_on_file(path, "write");
  return target;
}

/// Writes the temporary file that will replace `target`. It is closed on return, because Windows
/// cannot move an open file.
inline std::error_code write_temporary(const std::filesystem::path& temporary,
                                       std::string_view text, const std::filesystem::path& target) {
  const File file(temporary, true);
  if (!file.is_open() || !file.take_permissions_of(target)) return last_file_error();
  while (!text.empty()) {
    const std::int64_t count = file.write_some(text);
    if (count < 0) return last_file_error();
    text.remove_prefix(static_cast<std::size_t>(count));
  }
  return file.flush() ? std::error_code() : last_file_error();
}

/// Replaces the file's contents by `make_text()`. Other writers wait meanwhile, so `make_text` may
/// read the old contents and merge them.
template <class MakeText>
void replace_file(const std::filesystem::path& path, const MakeText& make_text) {
  const std::filesystem::path target = writable_target(path);
  const LockedFolder folder(target.parent_path());
  const std::string text = make_text();

  static std::atomic<unsigned> temporaries{0};
  for (;;) {
    const std::filesystem::path temporary =
        target.parent_path() / (".kdispatch-" + std::to_string(current_process_id()) + '-' +
                                std::to_string(temporaries++));
    std::error_code cause = write_temporary(temporary, text, target);
    if (cause == std::errc::file_exists) continue;
    if (!cause) {
      if (folder.move_over(temporary, target)) return;
      cause = last_file_error();
    }
    std::error_code ignored;
    std::filesystem::remove(temporary, ignored);
    fail_on_file(path, "write", cause);
  }
}

}  // namespace kdispatch::detail
