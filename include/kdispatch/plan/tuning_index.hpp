#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

/// An open-addressed hash table: each slot holds 1 + the place of an entry, or 0.
struct TuningIndex {
  std::span<const TuningEntry> entries;
  std::span<const std::uint32_t> slots;

  static constexpr std::size_t slots_for(std::size_t entries) {
    return std::bit_ceil(2 * entries + 1);
  }

  /// The slot that holds `problem`, or the empty one where it would go.
  template <Tunable Problem>
  constexpr std::size_t slot_of(const Problem& problem) const {
    for (std::size_t slot = hash_of(problem);; ++slot) {
      slot &= slots.size() - 1;
      if (slots[slot] == 0) return slot;
      const auto& held = entries[slots[slot] - 1].problem;
      if (std::holds_alternative<Problem>(held) && std::get<Problem>(held) == problem) return slot;
    }
  }

  template <Tunable Problem>
  constexpr const TunedChoice* find(const Problem& problem) const {
    if (entries.empty()) return nullptr;
    const std::uint32_t place = slots[slot_of(problem)];
    if constexpr (std::same_as<Problem, MatmulProblem>) {
      // An entry that does not ask for quantized activations serves both modes.
      if (Problem plain = problem; place == 0 && std::exchange(plain.quantize_activations, false))
        return find(plain);
    }
    return place != 0 ? &entries[place - 1].choice : nullptr;
  }

  /// Checks the entries, and fills zeroed `slots`. Of two entries for one problem, the later
  /// counts.
  static constexpr void build(std::span<const TuningEntry> entries,
                              std::span<std::uint32_t> slots) {
    const TuningIndex index{entries, slots};
    for (std::size_t place = 0; place < entries.size(); ++place) {
      check_entry(entries[place]);
      slots[std::visit([&](const auto& problem) { return index.slot_of(problem); },
                       entries[place].problem)] = static_cast<std::uint32_t>(place + 1);
    }
  }
};

}  // namespace kdispatch::detail
