// The only file that takes buffers from the heap.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "kdispatch/detail/base/arithmetic.hpp"
#include "kdispatch/plan/register_tile.hpp"

namespace kdispatch::detail {

struct FreeAligned {
  void operator()(void* memory) const { ::operator delete (memory, std::align_val_t{cache_line}); }
};

template <class T>
using Buffer = std::unique_ptr<T, FreeAligned>;

/// Uninitialised, and aligned to a cache line.
template <class T>
Buffer<T> allocate(Index count) {
  if (count < 0 || count > max_index / Index{sizeof(T)}) throw std::bad_alloc();
  const auto bytes = static_cast<std::size_t>(count) * sizeof(T);
  return Buffer<T>(static_cast<T*>(::operator new (bytes, std::align_val_t{cache_line})));
}

/// A stride for rows of `count` elements: an odd number of cache lines, so that they fall into
/// different cache sets.
template <class T>
constexpr Index spread(Index count) {
  constexpr Index line = cache_line / Index{sizeof(T)};
  return (ceil_div(count, line) | 1) * line;
}

/// Cuts arrays from a buffer. Without a buffer it only adds up their sizes.
class Carver {
 public:
  explicit Carver(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(Index count) {
    if (count > (max_index / 2 - used_) / Index{sizeof(T)}) throw std::bad_alloc();
    std::byte* const start = base_ != nullptr ? base_ + used_ : nullptr;
    used_ += round_up(count * Index{sizeof(T)}, cache_line);
    return reinterpret_cast<T*>(start);
  }

  Index used() const { return used_; }

 private:
  std::byte* base_;
  Index used_ = 0;
};

/// A loan of one of the calling thread's buffers, which only ever grow. Loans nest, as composite
/// ops do.
class Lease {
 public:
  explicit Lease(Index bytes) {
    if (bytes == 0) return;
    if (pool_is_gone()) {  // a call from a static or thread-local destructor
      own_ = allocate<std::byte>(bytes);
      data_ = own_.get();
      return;
    }
    thread_local Pool pool;
    Level& level = pool.levels.at(pool.in_use);
    if (level.bytes < bytes) {
      level = {};  // free the old one first
      level = {allocate<std::byte>(bytes), bytes};
    }
    data_ = level.memory.get();
    pool_ = &pool;
    ++pool.in_use;
  }
  ~Lease() {
    if (pool_ != nullptr) --pool_->in_use;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  std::byte* data() const { return data_; }

 private:
  struct Level {
    Buffer<std::byte> memory;
    Index bytes = 0;
  };
  struct Pool {
    std::array<Level, 4> levels;
    std::size_t in_use = 0;

    ~Pool() { pool_is_gone() = true; }
  };

  static bool& pool_is_gone() {
    thread_local bool gone = false;
    return gone;
  }

  Pool* pool_ = nullptr;
  Buffer<std::byte> own_;
  std::byte* data_ = nullptr;
};

/// A workspace for each worker, as `carve(Carver&)` lays it out. The caller leases all of them up
/// front, so no worker ever allocates and a failure comes before any output.
template <class Carve>
class Scratch {
 public:
  Scratch(int workers, Carve carve)
      : carve_(std::move(carve)), stride_(measure(carve_, workers)), lease_(stride_ * workers) {}

  auto operator[](int worker) const {
    Carver carver(lease_.data() + worker * stride_);
    return carve_(carver);
  }

 private:
  static Index measure(const Carve& carve, int workers) {
    Carver counter;
    carve(counter);
    if (counter.used() > max_index / 2 / workers) throw std::bad_alloc();
    // A core's prefetcher runs dozens of rows ahead. The gap, which is never touched, keeps it from
    // stealing the lines that the next core is writing.
    constexpr Index gap = Index{256} << 10;
    return counter.used() + (workers > 1 && counter.used() > 0 ? gap : 0);
  }

  Carve carve_;
  Index stride_;
  Lease lease_;
};

}  // namespace kdispatch::detail
