// Which slot of a state each sequence reads and writes, for the ops that carry one.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "kdispatch/detail/attention/sequence_checks.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// A view is null if the caller did not give it. A slot of -1 is none.
struct StateSlots {
  Lengths read_slots{};
  Lengths write_slots{};

  Index read(Index sequence) const {
    return read_slots.data() != nullptr ? read_slots(sequence) : sequence;
  }
  Index written(Index sequence) const {
    return write_slots.data() != nullptr ? write_slots(sequence) : read(sequence);
  }
};

/// Sequences run in any order, so a slot that one of them writes must be its alone.
inline void check_slots_apart(const char* op, const StateSlots& slots, Index sequences) {
  using Writer = std::pair<Index, Index>;  // a slot, and the sequence that writes it
  const Lease lease(sequences * Index{sizeof(Writer)}, sequences);
  const std::span writers(reinterpret_cast<Writer*>(lease.data()), sequences);
  for (Index b = 0; b < sequences; ++b) std::construct_at(&writers[b], slots.written(b), b);
  std::sort(writers.begin(), writers.end());
  for (Index b = 1; b < sequences; ++b) {
    if (writers[b].first >= 0 && writers[b].first == writers[b - 1].first) {
      fail(op, ": slot ", writers[b].first, " is written twice, by sequences ",
           writers[b - 1].second, " and ", writers[b].second);
    }
  }
  for (Index b = 0; b < sequences; ++b) {
    const Index slot = slots.read(b);
    const auto writer = std::lower_bound(writers.begin(), writers.end(), Writer{slot, 0});
    if (slot >= 0 && writer != writers.end() && writer->first == slot && writer->second != b) {
      fail(op, ": slot ", slot, " is written by sequence ", writer->second,
           " and read by sequence ", b);
    }
  }
}

/// `count` is the state's first extent.
template <class Options>
StateSlots checked_slots(const char* op, const Options& options, Index sequences, Index count) {
  const auto checked = [&](const char* name, const std::optional<Lengths>& given) -> Lengths {
    if (!given) return {};
    check_extents(op, name, *given, {sequences});
    for (Index b = 0; b < sequences; ++b) {
      if ((*given)(b) < -1 || (*given)(b) >= count) {
        fail(op, ": ", name, "[", b, "] is ", (*given)(b),
             ", which is out of range: the state has ", count, " slots");
      }
    }
    return *given;
  };
  const StateSlots slots{checked("read_slots", options.read_slots),
                         checked("write_slots", options.write_slots)};
  if (!options.read_slots && count < sequences)
    fail(op, ": state has ", count, " slots, expected one for each of the ", sequences,
         " sequences");
  for (Index b = 0; b < sequences && options.read_slots && !options.write_slots; ++b) {
    if (slots.read(b) < 0)
      fail(op, ": read_slots[", b, "] is -1, so write_slots must say where its state goes");
  }
  if (sequences > 1 && (options.read_slots || options.write_slots))
    check_slots_apart(op, slots, sequences);
  return slots;
}

/// Checks that an output overlaps none of the lengths, offsets and slots.
template <class Output, class Options>
void check_apart_from_lists(const char* op, const char* name, const Output& output,
                            const Options& options) {
  check_apart(op, name, output, "q_lengths", options.q_lengths);
  check_apart(op, name, output, "q_offsets", options.q_offsets);
  check_apart(op, name, output, "read_slots", options.read_slots);
  check_apart(op, name, output, "write_slots", options.write_slots);
}

}  // namespace kdispatch::detail
