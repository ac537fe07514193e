// Aligned buffers, and the scratch memory of calls. No other file takes buffers from the heap.
//
// Each calling thread keeps its scratch between calls (`SpareBuffers`), so a repeated call
// allocates nothing. A driver describes a worker's scratch once, as a function that takes arrays
// from a `Carver`. `Scratch` runs that function first to measure the size, and then to lay out each
// worker's part of a buffer that it has borrowed (`Lease`).
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/fail.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/base/shape.hpp"
#include "kdispatch/detail/runtime/per_thread.hpp"
#include "kdispatch/plan/kept_scratch.hpp"

namespace kdispatch::detail {

inline constexpr Index huge_page = Index{2} << 20;

/// The deleter of a `Buffer`. It keeps the size, because the alignment depends on it.
struct FreeAligned {
  Index bytes = 0;

  std::align_val_t alignment() const {
    return static_cast<std::align_val_t>(bytes >= huge_page ? huge_page : cache_line);
  }
  void operator()(void* memory) const { ::operator delete(memory, alignment()); }
};

template <class T>
using Buffer = std::unique_ptr<T, FreeAligned>;

/// Asks for huge pages, which the system may refuse. Small pages can map to only a few of L2's
/// sets, and a block that should stay in L2 then runs at half speed.
inline void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] Index bytes) {
#if defined(MADV_HUGEPAGE)
  madvise(memory, bytes, MADV_DONTNEED);  // memory that the heap reuses has small pages already
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
}

/// Uninitialised, and aligned to a cache line at least.
template <class T>
Buffer<T> allocate(Index count) {
  if (count < 0 || count > max_index / 2 / Index{sizeof(T)}) fail_to_allocate();
  const FreeAligned free{count * Index{sizeof(T)}};
#ifdef __cpp_exceptions
  void* const memory = ::operator new(free.bytes, free.alignment());
#else
  void* const memory = ::operator new(free.bytes, free.alignment(), std::nothrow);
  if (memory == nullptr) fail_to_allocate();
#endif
  if (free.bytes >= huge_page) prefer_huge_pages(memory, round_down(free.bytes, huge_page));
  return {static_cast<T*>(memory), free};
}

/// A bump allocator that aligns each array to a cache line. Without a buffer it only adds up the
/// sizes.
class Carver {
 public:
  explicit Carver(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(Index count) {
    if (count > (max_index / 2 - used_) / Index{sizeof(T)}) fail_to_allocate();
    std::byte* const start = base_ != nullptr ? base_ + used_ : nullptr;
    used_ += round_up(count * Index{sizeof(T)}, cache_line);
    return reinterpret_cast<T*>(start);
  }

  Index used() const { return used_; }

 private:
  std::byte* base_;
  Index used_ = 0;
};

/// Takes a matrix of floats whose rows fall into different cache sets.
inline Matrix<float> carve_matrix(Carver& carver, Index rows, Index cols) {
  const Index stride = padded_stride<float>(cols);
  return {carver.take<float>(checked_count<2>({rows, stride})), stride, 1};
}

/// Returns the bytes that `carve(Carver&)` takes.
template <class Carve>
Index bytes_of(const Carve& carve) {
  Carver counter;
  carve(counter);
  return counter.used();
}

/// A stack of the buffers that a thread is not using. Loans nest, as composite ops do, so a
/// repeated call pops each buffer at the size that it needs.
///
/// If the buffers for long batches (more than `kept_rows` rows) exceed `kept_bytes`, all buffers
/// are freed when the outermost loan ends. They must not be freed sooner, because a dry run may
/// have reserved them for a later step of the call.
class SpareBuffers {
 public:
  /// The start of a buffer.
  struct alignas(cache_line) Header {
    Header* next;
    Index bytes;  ///< including this header
    bool for_long_batch;
  };

  SpareBuffers() = default;
  SpareBuffers(const SpareBuffers&) = delete;
  SpareBuffers& operator=(const SpareBuffers&) = delete;
  ~SpareBuffers() { release_all(); }

  /// Returns the calling thread's buffers, or `otherwise` if they have been destroyed, as in a late
  /// static or thread-local destructor.
  static SpareBuffers& of_this_thread(SpareBuffers& otherwise) {
    SpareBuffers* const own = per_thread<SpareBuffers>();
    return own != nullptr ? *own : otherwise;
  }

  Header* take(Index bytes, bool for_long_batch) {
    Header* buffer = pop();
    bytes += cache_line;
    if (buffer == nullptr || buffer->bytes < bytes) {
      if (buffer != nullptr) release(buffer);
      if (bytes >= huge_page / 4) bytes = round_up(bytes, huge_page);
      buffer = new (allocate<std::byte>(bytes).release()) Header{nullptr, bytes, for_long_batch};
      if (for_long_batch) state_.long_batch_bytes += bytes;
    }
    ++state_.loans;
    return buffer;
  }
  void put_back(Header* buffer) {
    buffer->next = std::exchange(state_.top, buffer);
    if (--state_.loans == 0 && state_.long_batch_bytes > kept_bytes) release_all();
  }
  void swap(SpareBuffers& other) { std::swap(state_, other.state_); }

 private:
  struct State {
    Header* top = nullptr;
    int loans = 0;
    Index long_batch_bytes = 0;
  };

  void release(Header* buffer) {
    if (buffer->for_long_batch) state_.long_batch_bytes -= buffer->bytes;
    FreeAligned{buffer->bytes}(buffer);
  }

  Header* pop() {
    return state_.top != nullptr ? std::exchange(state_.top, state_.top->next) : nullptr;
  }
  void release_all() {
    while (Header* const buffer = pop()) release(buffer);
  }

  State state_;
};

/// A loan of one of the calling thread's buffers. If its size grows with a batch, `batch_rows` is
/// the number of rows that it is for.
class Lease {
 public:
  explicit Lease(Index bytes, Index batch_rows = 0) {
    if (bytes > 0) borrow(bytes, batch_rows > kept_rows);
  }
  ~Lease() {
    if (buffer_ != nullptr) lender_->put_back(buffer_);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  std::byte* data() const {
    return buffer_ != nullptr ? reinterpret_cast<std::byte*>(buffer_ + 1) : nullptr;
  }

 private:
  [[gnu::noinline]] void borrow(Index bytes, bool for_long_batch) {
    lender_ = &SpareBuffers::of_this_thread(own_);
    buffer_ = lender_->take(bytes, for_long_batch);
  }

  SpareBuffers own_;
  SpareBuffers* lender_ = nullptr;
  SpareBuffers::Header* buffer_ = nullptr;
};

/// A workspace for each worker, as `carve(Carver&)` lays it out. The caller leases all of them up
/// front, so no worker ever allocates and a failure comes before any output. `batch_rows` is as for
/// a `Lease`.
template <class Carve>
class Scratch {
 public:
  Scratch(int workers, Carve carve, Index batch_rows = 0)
      : carve_(std::move(carve)),
        stride_(measure(carve_, workers)),
        lease_(stride_ * workers, batch_rows) {}

  auto operator[](int worker) const {
    Carver carver(lease_.data() + worker * stride_);
    return carve_(carver);
  }

 private:
  static Index measure(const Carve& carve, int workers) {
    const Index bytes = bytes_of(carve);
    if (bytes > max_index / 2 / workers) fail_to_allocate();
    // A core's prefetcher runs dozens of rows ahead. The gap keeps it from stealing the lines that
    // the next core is writing.
    constexpr Index gap = Index{256} << 10;
    return bytes + (workers > 1 && bytes > 0 ? gap : 0);
  }

  Carve carve_;
  Index stride_;
  Lease lease_;
};

}  // namespace kdispatch::detail
