// The packed panels of one side for one compute worker, with or without loaders.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// A block to pack: of A into rows `stride` apart, or of B into panels `stride` apart.
template <class T>
struct PackJob {
  Matrix<const T> from{};
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;
  bool is_rhs = false;

  void run(const MatmulKernels<T>& kernels, T* to) const {
    if (is_rhs) return kernels.pack(from, rows, cols, to, stride);
    kernels.copy(from, {to, stride, 1}, rows, cols);
  }
};

/// The worker computes from one slot while the job for the other is on offer. Whoever claims a job
/// first packs it, so the worker never waits for a loader that has not started.
template <class T>
class PanelRing {
 public:
  /// Unless it `packs`, this side is read where it lies.
  struct Memory {
    Memory(Carver& carver, Index elements, bool packs, bool has_loaders)
        : used(packs),
          loaded(has_loaders),
          buffers{carver.take<T>(elements), carver.take<T>(has_loaders ? elements : 0)} {}

    bool used;
    bool loaded;
    std::array<T*, 2> buffers;
  };

  explicit PanelRing(const Memory& memory) : memory_(memory) {}

  bool used() const { return memory_.used; }

  /// Packed panel `index`. Call it for 0 to `count` - 1 in order; `job(i)` describes panel i.
  template <class Job>
  const T* take(const MatmulKernels<T>& kernels, Index index, Index count, const Job& job) {
    if (!memory_.loaded) {
      job(index).run(kernels, memory_.buffers[0]);
      return memory_.buffers[0];
    }
    const auto slot = static_cast<std::size_t>(index % 2);
    if (index + 1 < count) offer(1 - slot, job(index + 1));
    if (index == 0) {
      job(0).run(kernels, memory_.buffers[slot]);
    } else if (!try_pack(kernels, slot)) {
      while (slots_[slot].state.load(std::memory_order_acquire) != State::Ready) {
        std::this_thread::yield();  // a running loader is in the middle of it
      }
    }
    return memory_.buffers[slot];
  }

  /// For loaders: packs what is on offer, and returns how many panels that was.
  int load(const MatmulKernels<T>& kernels) {
    return (try_pack(kernels, 0) ? 1 : 0) + (try_pack(kernels, 1) ? 1 : 0);
  }

 private:
  enum class State : std::uint8_t { Ready, Offered, Packing };

  struct alignas(cache_line) Slot {
    std::atomic<State> state{State::Ready};
    PackJob<T> job;
  };

  void offer(std::size_t slot, const PackJob<T>& job) {
    slots_[slot].job = job;
    slots_[slot].state.store(State::Offered, std::memory_order_release);
  }

  bool try_pack(const MatmulKernels<T>& kernels, std::size_t slot) {
    std::atomic<State>& state = slots_[slot].state;
    State offered = State::Offered;
    if (state.load(std::memory_order_relaxed) != offered ||
        !state.compare_exchange_strong(offered, State::Packing, std::memory_order_acquire)) {
      return false;
    }
    slots_[slot].job.run(kernels, memory_.buffers[slot]);
    state.store(State::Ready, std::memory_order_release);
    return true;
  }

  Memory memory_;
  std::array<Slot, 2> slots_{};
};

}  // namespace kdispatch::detail
