// The look-up behind both kinds of tuning table. It owns no memory, so the same code serves a
// constexpr table and one that is loaded at run time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

/// An open-addressed hash table. A slot holds the index of an entry plus 1, or 0 if it is empty.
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
    const std::uint32_t position = slots[slot_of(problem)];
    if constexpr (std::same_as<Problem, MatmulProblem>) {
      // A call with `quantize_activations` falls back on the entry for the same problem without it.
      if (Problem plain = problem;
          position == 0 && std::exchange(plain.quantize_activations, false))
        return find(plain);
    }
    return position != 0 ? &entries[position - 1].choice : nullptr;
  }

  /// Checks the entries and fills `slots`, which must be zeroed. Of two entries for one problem,
  /// the later wins.
  static constexpr void build(std::span<const TuningEntry> entries,
                              std::span<std::uint32_t> slots) {
    const TuningIndex index{entries, slots};
    for (std::size_t position = 0; position < entries.size(); ++position) {
      check_entry(entries[position]);
      slots[std::visit([&](const auto& problem) { return index.slot_of(problem); },
                       entries[position].problem)] = static_cast<std::uint32_t>(position + 1);
    }
  }
};

}  // namespace kdispatch::detail
