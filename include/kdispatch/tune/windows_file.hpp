// The file operations behind files.hpp, for Windows. posix_file.hpp documents the interface.
#pragma once

#ifdef _WIN32
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "kdispatch/detail/runtime/win32.hpp"

namespace kdispatch::detail {

/// Maps the common Windows errors to `std::errc`, because libc++ has no messages for Windows' own
/// codes.
inline std::error_code last_file_error() {
  switch (const win32::Dword error = win32::last_error()) {
    case 2:
    case 3: return std::make_error_code(std::errc::no_such_file_or_directory);
    case 5: return std::make_error_code(std::errc::permission_denied);
    case 32: return std::make_error_code(std::errc::device_or_resource_busy);
    case 80: return std::make_error_code(std::errc::file_exists);
    case 112: return std::make_error_code(std::errc::no_space_on_device);
    default: return {static_cast<int>(error), std::system_category()};
  }
}

/// The path in UTF-8. Microsoft's `string()` throws for a character outside the user's code page.
inline std::string path_text(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline std::int64_t current_process_id() { return win32::process_id(); }

/// Windows denies access to a file while another process reads, replaces or scans it. So `call` is
/// retried for up to a second.
template <class Call>
bool with_retries(const Call& call) {
  constexpr win32::Dword access_denied = 5;
  constexpr win32::Dword sharing_violation = 32;
  for (int tries = 1; !call(); ++tries) {
    const win32::Dword error = win32::last_error();
    if (tries == 50 || (error != access_denied && error != sharing_violation)) return false;
    win32::pause_for(20);
  }
  return true;
}

/// Opens a file, or returns null. Others may still read, write or delete it, as on POSIX.
inline win32::Handle open_shared(const std::filesystem::path& path, win32::Dword access,
                                 bool is_new, win32::Dword flags = 0) {
  constexpr win32::Dword share_all = 7;
  constexpr win32::Dword create_new = 1;
  constexpr win32::Dword open_existing = 3;
  win32::Handle handle = nullptr;
  const bool opened = with_retries([&] {
    handle = win32::open_file(path.c_str(), access, share_all, nullptr,
                              is_new ? create_new : open_existing, flags, nullptr);
    return reinterpret_cast<std::intptr_t>(handle) != -1;
  });
  return opened ? handle : nullptr;
}

/// Tries to open the file or folder, since nothing else consults its access control list.
inline bool may_write(const std::filesystem::path& path) {
  constexpr win32::Dword write_data_or_add_file = 2;
  constexpr win32::Dword folders_too = 0x02000000;
  const win32::Handle handle = open_shared(path, write_data_or_add_file, false, folders_too);
  return handle != nullptr && win32::close_handle(handle) != 0;
}

class File {
 public:
  explicit File(const std::filesystem::path& path, bool is_new = false)
      : handle_(open_shared(path, is_new ? generic_write : generic_read, is_new)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (is_open()) win32::close_handle(handle_);
  }

  bool is_open() const { return handle_ != nullptr; }

  std::int64_t size() const {
    std::int64_t bytes = 0;
    return win32::size_of_file(handle_, &bytes) != 0 ? bytes : 0;
  }

  std::int64_t read_some(std::span<char> to) const {
    constexpr win32::Dword end_of_pipe = 109;
    win32::Dword done = 0;
    if (win32::read_from(handle_, to.data(), at_once(to.size()), &done, nullptr) != 0) return done;
    return win32::last_error() == end_of_pipe ? 0 : -1;
  }
  std::int64_t write_some(std::string_view text) const {
    win32::Dword done = 0;
    if (win32::write_to(handle_, text.data(), at_once(text.size()), &done, nullptr) == 0) return -1;
    return done;
  }

  /// Does nothing: a new file inherits its folder's permissions.
  bool take_permissions_of(const std::filesystem::path& /*other*/) const { return true; }

  bool flush() const { return win32::flush_file(handle_) != 0; }

 private:
  static constexpr win32::Dword generic_read = 0x80000000;
  static constexpr win32::Dword generic_write = 0x40000000;

  static win32::Dword at_once(std::size_t bytes) {
    return static_cast<win32::Dword>(bytes < 1U << 30 ? bytes : 1U << 30);
  }

  win32::Handle handle_;
};

/// Windows cannot lock a folder, and one folder has many names. So all writers on the computer
/// share one mutex, which Windows releases if its holder dies. If another user created the mutex,
/// it may be inaccessible, and then nothing is locked.
class LockedFolder {
 public:
  explicit LockedFolder(const std::filesystem::path& /*path*/) {
    constexpr win32::Dword for_ever = 0xFFFFFFFF;
    if (mutex_ != nullptr) win32::wait_for(mutex_, for_ever);
  }
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;
  ~LockedFolder() {
    if (mutex_ == nullptr) return;
    win32::release_mutex(mutex_);
    win32::close_handle(mutex_);
  }

  bool move_over(const std::filesystem::path& from, const std::filesystem::path& to) const {
    constexpr win32::Dword replace = 1;
    constexpr win32::Dword write_through = 8;
    return with_retries(
        [&] { return win32::move_file(from.c_str(), to.c_str(), replace | write_through) != 0; });
  }

 private:
  win32::Handle mutex_ = win32::open_mutex(nullptr, 0, L"Global\\kdispatch-files");
};

}  // namespace kdispatch::detail
#endif
