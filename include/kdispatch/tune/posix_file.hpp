// The file operations behind files.hpp, for POSIX systems. After a failure, `last_file_error`
// returns the cause.
#pragma once

#ifndef _WIN32
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace kdispatch::detail {

inline std::error_code last_file_error() { return {errno, std::generic_category()}; }
inline std::string path_text(const std::filesystem::path& path) { return path.native(); }
inline std::int64_t current_process_id() { return ::getpid(); }
inline bool may_write(const std::filesystem::path& path) {
  return ::access(path.c_str(), W_OK) == 0;
}

class File {
 public:
  /// Opens the file for reading. With `is_new`, creates it for writing, and fails if it exists.
  explicit File(const std::filesystem::path& path, bool is_new = false)
      : descriptor_(::open(path.c_str(),
                           (is_new ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY) | O_CLOEXEC, 0666)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (is_open()) ::close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }

  /// The size in bytes, or 0 for a file without one, such as a pipe.
  std::int64_t size() const {
    struct stat status {};
    return ::fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  }

  /// These two return the number of bytes transferred, or -1.
  std::int64_t read_some(std::span<char> to) const {
    return retry_on_eintr([&] { return ::read(descriptor_, to.data(), to.size()); });
  }
  std::int64_t write_some(std::string_view text) const {
    return retry_on_eintr([&] { return ::write(descriptor_, text.data(), text.size()); });
  }

  bool take_permissions_of(const std::filesystem::path& other) const {
    struct stat status {};
    return ::stat(other.c_str(), &status) != 0 || ::fchmod(descriptor_, status.st_mode & 0777) == 0;
  }

  bool flush() const { return ::fsync(descriptor_) == 0; }

 private:
  friend class LockedFolder;

  template <class Call>
  static std::int64_t retry_on_eintr(const Call& call) {
    for (;;) {
      const std::int64_t count = call();
      if (count >= 0 || errno != EINTR) return count;
    }
  }

  int descriptor_;
};

/// Locks a folder against other writers for the lifetime of the object.
class LockedFolder {
 public:
  explicit LockedFolder(const std::filesystem::path& path) : folder_(path) {
    (void)::flock(folder_.descriptor_, LOCK_EX);  // some network file systems have no locks
  }

  bool move_over(const std::filesystem::path& from, const std::filesystem::path& to) const {
    if (::rename(from.c_str(), to.c_str()) != 0) return false;
    (void)folder_.flush();
    return true;
  }

 private:
  File folder_;
};

}  // namespace kdispatch::detail
#endif
