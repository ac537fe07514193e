#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "support/pages.hpp"

namespace support {

using Bytes = std::vector<std::byte>;

/// As a float or a double, any run of these bytes is a NaN.
inline constexpr unsigned char poison = 0xFF;

/// Whole pages of poison between two pages that fault when touched.
class GuardedMemory {
 public:
  explicit GuardedMemory(std::size_t bytes) : size_((bytes + page_ - 1) / page_ * page_) {
    data_ = static_cast<unsigned char*>(map_pages(size_ + 2 * page_)) + page_;
    forbid_pages(data_ - page_, page_);
    forbid_pages(data_ + size_, page_);
    std::memset(data_, poison, size_);
  }
  ~GuardedMemory() {
    if (data_ != nullptr) unmap_pages(data_ - page_, size_ + 2 * page_);
  }
  GuardedMemory(GuardedMemory&& other) noexcept
      : size_(other.size_), data_(std::exchange(other.data_, nullptr)) {}
  GuardedMemory& operator=(GuardedMemory&&) = delete;

  std::span<unsigned char> bytes() const { return {data_, size_}; }

  /// An address that faults when it is read.
  template <class T>
  T* forbidden() const {
    return reinterpret_cast<T*>(data_ - page_);
  }

 private:
  std::size_t page_ = page_bytes();
  std::size_t size_;
  unsigned char* data_ = nullptr;
};

/// A copy that ends `slack` bytes before a guard page.
struct Guarded {
  explicit Guarded(std::span<const std::byte> from, std::size_t slack = 0)
      : memory(from.size() + slack) {
    const auto place = std::as_writable_bytes(memory.bytes()).last(from.size() + slack);
    std::copy(from.begin(), from.end(), place.begin());
    bytes = place.first(from.size());
  }

  GuardedMemory memory;
  std::span<const std::byte> bytes;
};

}  // namespace support
