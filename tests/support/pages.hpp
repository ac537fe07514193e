// Whole pages from the operating system, and aligned bytes from the heap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#ifdef _WIN32
#include <malloc.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace support {

#ifdef _WIN32
// Without windows.h, whose macros include `near` and `far`.
void* virtual_alloc(void*, std::size_t, std::uint32_t, std::uint32_t) asm("VirtualAlloc");
int virtual_free(void*, std::size_t, std::uint32_t) asm("VirtualFree");
int virtual_protect(void*, std::size_t, std::uint32_t, std::uint32_t*) asm("VirtualProtect");

inline std::size_t page_bytes() { return 4096; }

inline void* map_pages(std::size_t bytes) {
  constexpr std::uint32_t reserve_and_commit = 0x3000;
  constexpr std::uint32_t read_and_write = 4;
  void* const start = virtual_alloc(nullptr, bytes, reserve_and_commit, read_and_write);
  return start != nullptr ? start : throw std::bad_alloc();
}

inline void unmap_pages(void* start, std::size_t /*bytes*/) {
  constexpr std::uint32_t release = 0x8000;
  virtual_free(start, 0, release);
}

inline void forbid_pages(void* start, std::size_t bytes) {
  constexpr std::uint32_t no_access = 1;
  std::uint32_t before = 0;
  if (virtual_protect(start, bytes, no_access, &before) == 0) throw std::bad_alloc();
}

inline void* aligned_bytes(std::size_t bytes, std::size_t boundary) {
  return _aligned_malloc(bytes, boundary);
}
inline void free_bytes(void* memory) { _aligned_free(memory); }
#else
inline std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// Only those that are touched take memory.
inline void* map_pages(std::size_t bytes) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_NOHUGEPAGE
  madvise(start, bytes, MADV_NOHUGEPAGE);
#endif
  return start;
}

inline void unmap_pages(void* start, std::size_t bytes) { munmap(start, bytes); }

/// They then fault when touched.
inline void forbid_pages(void* start, std::size_t bytes) {
  if (mprotect(start, bytes, PROT_NONE) != 0) throw std::bad_alloc();
}

inline void* aligned_bytes(std::size_t bytes, std::size_t boundary) {
  void* memory = nullptr;
  return posix_memalign(&memory, boundary, bytes) == 0 ? memory : nullptr;
}
inline void free_bytes(void* memory) { std::free(memory); }
#endif

}  // namespace support
