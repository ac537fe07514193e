// Counts and refuses heap allocations. main.cpp routes operator new through `note_allocation`.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <thread>

namespace support {

inline thread_local bool refusing_allocations = false;
inline std::atomic<std::size_t> allocation_count{0};
inline std::atomic<std::size_t> allocated_bytes{0};

inline void note_allocation(std::size_t bytes) {
  if (refusing_allocations) throw std::bad_alloc();
  ++allocation_count;
  allocated_bytes += bytes;
}

struct Allocations {
  std::size_t count = 0;
  std::size_t bytes = 0;
};

/// What all threads allocate while `body` runs.
template <class Body>
Allocations allocations_of(const Body& body) {
  const Allocations before{allocation_count, allocated_bytes};
  body();
  return {allocation_count - before.count, allocated_bytes - before.bytes};
}

/// Scratch belongs to a thread, so a new thread starts without any.
template <class Body>
void on_new_thread(const Body& body) {
  std::thread(body).join();
}

/// What `body` allocates when no earlier call has left scratch behind.
template <class Body>
std::size_t first_call_bytes(const Body& body) {
  std::size_t bytes = 0;
  on_new_thread([&] { bytes = allocations_of(body).bytes; });
  return bytes;
}

/// Runs `body` with no memory left for this thread. Returns whether it threw `std::bad_alloc`.
template <class Body>
bool runs_out_of_memory(const Body& body) {
  struct Refusal {
    Refusal() { refusing_allocations = true; }
    ~Refusal() { refusing_allocations = false; }
  };
  try {
    const Refusal refusal;
    body();
  } catch (const std::bad_alloc&) {
    return true;
  }
  return false;
}

}  // namespace support
