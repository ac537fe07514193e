// Tables of tuned problems, for the dispatchers. A problem that a table lacks goes to the cost
// model.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch {

namespace detail {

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

}  // namespace detail

/// A table that is compiled in: `Dispatcher<config, &table>`. `kdispatch-tune --header` writes one.
template <std::size_t Count>
class StaticTuningTable {
 public:
  constexpr explicit StaticTuningTable(const std::array<TuningEntry, Count>& entries)
      : entries_(entries) {
    detail::TuningIndex::build(entries_, slots_);
  }

  constexpr std::span<const TuningEntry> entries() const { return entries_; }

  /// Null if the problem is not in the table.
  template <detail::Tunable Problem>
  constexpr const TunedChoice* find(const Problem& problem) const {
    return detail::TuningIndex{entries_, slots_}.find(problem);
  }

 private:
  std::array<TuningEntry, Count> entries_;
  std::array<std::uint32_t, detail::TuningIndex::slots_for(Count)> slots_{};
};

/// A table that is made when running: `RuntimeDispatcher{config, table}`. It never changes, and
/// copies share its memory.
class TuningTable {
 public:
  TuningTable() = default;

  /// Throws `Error` for a bad entry. It is a template only so that it is compiled only when called.
  template <class = void>
  explicit TuningTable(std::span<const TuningEntry> entries) {
    const auto contents = std::make_shared<Contents>();
    contents->entries.assign(entries.begin(), entries.end());
    contents->slots.resize(detail::TuningIndex::slots_for(entries.size()));
    detail::TuningIndex::build(contents->entries, contents->slots);
    contents_ = contents;
  }

  std::span<const TuningEntry> entries() const {
    return contents_ ? contents_->entries : std::span<const TuningEntry>{};
  }

  /// Null if the problem is not in the table.
  template <detail::Tunable Problem>
  const TunedChoice* find(const Problem& problem) const {
    return contents_ ? detail::TuningIndex{contents_->entries, contents_->slots}.find(problem)
                     : nullptr;
  }

 private:
  struct Contents {
    std::vector<TuningEntry> entries;
    std::vector<std::uint32_t> slots;
  };

  std::shared_ptr<const Contents> contents_;
};

}  // namespace kdispatch
