#include "robustness/heap.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

void count_allocation() {
  int& left = heap::allocations_until_failure;
  if (left > 0 && --left == 0) throw std::bad_alloc();
}

/// An aligned buffer follows a header of this size, which starts with the buffer's own.
std::size_t header_bytes(std::align_val_t alignment) {
  return std::max(static_cast<std::size_t>(alignment), sizeof(std::size_t));
}

}  // namespace

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  count_allocation();
  const std::size_t header = header_bytes(alignment);
  void* memory = nullptr;
  if (posix_memalign(&memory, header, header + bytes) != 0) throw std::bad_alloc();
  std::memcpy(memory, &bytes, sizeof(bytes));
  heap::aligned_bytes_held += static_cast<std::ptrdiff_t>(bytes);
  return static_cast<std::byte*>(memory) + header;
}

void operator delete(void* memory, std::align_val_t alignment) noexcept {
  if (memory == nullptr) return;
  void* const start = static_cast<std::byte*>(memory) - header_bytes(alignment);
  std::size_t bytes = 0;
  std::memcpy(&bytes, start, sizeof(bytes));
  heap::aligned_bytes_held -= static_cast<std::ptrdiff_t>(bytes);
  std::free(start);
}

void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}

void* operator new(std::size_t bytes) {
  if (heap::plain_forms_count) count_allocation();
  void* const memory = std::malloc(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

// The sanitizers replace this form too, and would not pair their own with our delete.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
