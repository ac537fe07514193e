// Reading a whole file within a limit, and replacing one atomically.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "kdispatch/detail/base/fail.hpp"

namespace kdispatch::detail {

[[noreturn]] inline void fail_on_file(const std::filesystem::path& path, const char* action,
                                      int code = errno) {
  fail(path.string(), ": cannot ", action, " it: ", std::generic_category().message(code));
}

class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

inline std::string read_file(const std::filesystem::path& path, std::size_t most_mib) {
  const Descriptor file(path, O_RDONLY);
  struct stat status {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) fail_on_file(path, "read");
  std::string text;
  std::string block(std::size_t{1} << 16, '\0');
  // A pipe has no size, so what was read counts too.
  while (static_cast<std::size_t>(status.st_size) <= most_mib << 20 && text.size() <= most_mib
                                                                                          << 20) {
    const ssize_t count = ::read(file.number(), block.data(), block.size());
    if (count == 0) return text;
    if (count > 0) text.append(block, 0, static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR) fail_on_file(path, "read");
  }
  fail(path.string(), ": the file is larger than the limit of ", most_mib, " MiB");
}

/// The file that writing to `path` replaces, at the end of any symbolic links. Throws unless it can
/// be written.
inline std::filesystem::path writable_target(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::path target = fs::path(".") / path;
  for (int links = 0; fs::is_symlink(target, ignored); ++links) {
    if (links == 40) fail_on_file(path, "write", ELOOP);
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  if (fs::exists(target, ignored)) {
    if (!fs::is_regular_file(target, ignored)) fail(path.string(), ": it is not a regular file");
    if (::access(target.c_str(), W_OK) != 0) fail_on_file(path, "write");
  }
  if (::access((target.parent_path() / "").c_str(), W_OK) != 0) fail_on_file(path, "write");
  return target;
}

inline bool write_all(const Descriptor& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(file.number(), text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) text.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

/// Replaces the file by `make_text()`, which may read it: other writers wait meanwhile.
template <class MakeText>
void replace_file(const std::filesystem::path& path, const MakeText& make_text) {
  const std::filesystem::path target = writable_target(path);
  const Descriptor folder(target.parent_path(), O_RDONLY);
  (void)::flock(folder.number(), LOCK_EX);  // some network file systems have no locks
  const std::string text = make_text();

  static std::atomic<unsigned> drafts{0};
  for (;;) {
    const std::filesystem::path draft =
        target.parent_path() /
        (".kdispatch-" + std::to_string(::getpid()) + '-' + std::to_string(drafts++));
    const Descriptor file(draft, O_WRONLY | O_CREAT | O_EXCL);
    if (!file.is_open() && errno == EEXIST) continue;
    if (!file.is_open()) fail_on_file(path, "write");
    struct stat old {};
    const bool is_new = ::stat(target.c_str(), &old) != 0;
    if ((is_new || ::fchmod(file.number(), old.st_mode & 0777) == 0) && write_all(file, text) &&
        ::fsync(file.number()) == 0 && ::rename(draft.c_str(), target.c_str()) == 0) {
      (void)::fsync(folder.number());
      return;
    }
    const int code = errno;
    (void)::unlink(draft.c_str());
    fail_on_file(path, "write", code);
  }
}

}  // namespace kdispatch::detail
