// Tables of tuned problems, for the dispatchers. A problem that a table lacks goes to the cost
// model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kdispatch/base/access.hpp"
#include "kdispatch/plan/tuning_index.hpp"

namespace kdispatch {

/// A table that is compiled in: `Dispatcher<config, &table>`. `kdispatch-tune --header` writes one.
template <std::size_t Count>
class StaticTuningTable {
 public:
  /// Copies the entries and indexes them.
  constexpr explicit StaticTuningTable(const std::array<TuningEntry, Count>& entries)
      : entries_(entries) {
    detail::TuningIndex::build(entries_, slots_);
  }

  /// All the entries.
  constexpr std::span<const TuningEntry> entries() const { return entries_; }

  /// Null if the problem is not in the table.
  template <detail::Tunable Problem>
  constexpr const TunedChoice* find(const Problem& problem) const {
    return index().find(problem);
  }

 private:
  friend struct detail::Access;
  constexpr detail::TuningIndex index() const { return {entries_, slots_}; }

  std::array<TuningEntry, Count> entries_;
  std::array<std::uint32_t, detail::TuningIndex::slots_for(Count)> slots_{};
};

/// A table that is made when running: `RuntimeDispatcher{config, table}`. It never changes, and
/// copies share its memory.
class TuningTable {
 public:
  /// An empty table.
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

  /// All the entries.
  std::span<const TuningEntry> entries() const { return index().entries; }

  /// Null if the problem is not in the table.
  template <detail::Tunable Problem>
  const TunedChoice* find(const Problem& problem) const {
    return index().find(problem);
  }

 private:
  friend struct detail::Access;
  detail::TuningIndex index() const {
    if (!contents_) return {};
    return {contents_->entries, contents_->slots};
  }

  struct Contents {
    std::vector<TuningEntry> entries;
    std::vector<std::uint32_t> slots;
  };

  std::shared_ptr<const Contents> contents_;
};

}  // namespace kdispatch
