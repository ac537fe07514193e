// Double buffering for the packed blocks of one side, for one compute worker. Under load
// specialization, a loader thread packs the next block while the worker computes from this one.
// Without loaders there is one buffer, which saves packing the same block twice in a row.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>

#include "kdispatch/base/function_ref.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// A block of the operand that starts at `source`.
struct PackJob {
  const std::byte* source = nullptr;
  Range rows{};
  Range cols{};

  friend bool operator==(const PackJob&, const PackJob&) = default;
};

/// The worker computes from one slot while the job for the other is on offer. Whoever claims a job
/// first packs it, so the worker never waits for a loader that has not started.
class PanelRing {
 public:
  using Pack = FunctionRef<const PackJob&, std::byte*>;

  PanelRing(Carver& carver, Index bytes, bool has_loaders) : has_loaders_(has_loaders) {
    slots_[0].buffer = carver.take<std::byte>(bytes);
    slots_[1].buffer = carver.take<std::byte>(has_loaders ? bytes : 0);
  }

  /// The packed block, which is kept until another is taken. Loaders are offered `next` meanwhile.
  [[gnu::noinline]] std::byte* take(Pack pack, const PackJob& job, const PackJob& next = {}) {
    Slot& last = slots_[held_];
    if (last.job == job) return last.buffer;
    if (has_loaders_) {
      held_ = 1 - held_;
      if (!next.rows.empty() && !next.cols.empty()) {
        last.job = next;
        last.state.store(State::Offered, std::memory_order_release);
      }
    }
    Slot& slot = slots_[held_];
    try_pack(pack, slot);
    while (slot.state.load(std::memory_order_acquire) != State::Ready) {
      std::this_thread::yield();  // a running loader is in the middle of it
    }
    if (slot.job != job) pack(slot.job = job, slot.buffer);
    return slot.buffer;
  }

  /// For loaders: packs what is on offer, and returns how many blocks that was.
  int load(Pack pack) { return try_pack(pack, slots_[0]) + try_pack(pack, slots_[1]); }

 private:
  enum class State : std::uint8_t { Ready, Offered, Packing };
  struct alignas(cache_line) Slot {
    std::atomic<State> state{State::Ready};
    PackJob job;
    std::byte* buffer;
  };

  static int try_pack(Pack pack, Slot& slot) {
    State offered = State::Offered;
    if (slot.state.load(std::memory_order_relaxed) != offered ||
        !slot.state.compare_exchange_strong(offered, State::Packing, std::memory_order_acquire)) {
      return 0;
    }
    pack(slot.job, slot.buffer);
    slot.state.store(State::Ready, std::memory_order_release);
    return 1;
  }

  std::array<Slot, 2> slots_;
  std::size_t held_ = 0;
  bool has_loaders_;
};

}  // namespace kdispatch::detail
