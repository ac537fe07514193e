// A part of a file, mapped into memory.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <system_error>

namespace examples {

/// Its pages count as the process's memory only while it lives.
class MappedBytes {
 public:
  MappedBytes(const std::filesystem::path& path, std::uint64_t offset, std::size_t size)
      : lead_(offset % sysconf(_SC_PAGESIZE)), size_(size) {
    const std::uint64_t file_size = std::filesystem::file_size(path);
    if (offset > file_size || size > file_size - offset) {
      throw std::runtime_error("it lies outside the file, which may be cut short");
    }
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot open the file");
    pages_ = mmap(nullptr, lead_ + size_, PROT_READ, MAP_PRIVATE, file,
                  static_cast<off_t>(offset - lead_));
    const int cause = errno;
    close(file);
    if (pages_ == MAP_FAILED) {
      throw std::system_error(cause, std::generic_category(), "cannot map the file");
    }
  }

  MappedBytes(const MappedBytes&) = delete;
  MappedBytes& operator=(const MappedBytes&) = delete;
  ~MappedBytes() { munmap(pages_, lead_ + size_); }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(pages_) + lead_, size_};
  }

 private:
  std::size_t lead_;  // a mapping starts on a page
  std::size_t size_;
  void* pages_ = nullptr;
};

}  // namespace examples
