// What the sequences remember: pages of keys and values for the layers of attention, and a slot of
// state for the recurrent ones. Sequences take both, and give them back.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "generate/settings.hpp"
#include "support/buffer.hpp"
#include "support/kv_memory.hpp"

namespace examples::generate {

struct Sequence {
  std::int64_t length = 0;  ///< the tokens in the cache
  std::vector<std::int64_t> pages;
  std::int64_t slot = -1;
};

struct LayerCounts {
  std::int64_t attention = 0;
  std::int64_t recurrent = 0;
};

class Cache : public KvMemory {
 public:
  static constexpr std::int64_t page_size = 64;

  static std::int64_t pages_for(std::int64_t tokens) {
    return (tokens + page_size - 1) / page_size;
  }

  Cache(const Settings& model, LayerCounts layers, CacheType type, std::int64_t pages,
        std::int64_t slots)
      : KvMemory(type, layers.attention, {pages, model.kv_heads, page_size, model.head_width}),
        sizes_(model.recurrent),
        slots_(slots),
        inputs_(layers.recurrent, Buffer(slots * (sizes_.taps - 1) * sizes_.channels())),
        states_(layers.recurrent, Buffer(slots * sizes_.values() * sizes_.key_width)) {
    for (std::int64_t page = pages; page-- > 0;) free_pages_.push_back(page);
    for (std::int64_t slot = slots; slot-- > 0;) free_slots_.push_back(slot);
  }

  /// Gives the sequence a slot, and the pages for so many tokens in all.
  void grow(Sequence& sequence, std::int64_t tokens) {
    if (sequence.slot < 0) sequence.slot = take(free_slots_);
    while (std::ssize(sequence.pages) < pages_for(tokens))
      sequence.pages.push_back(take(free_pages_));
  }

  void release(Sequence& sequence) {
    free_pages_.insert(free_pages_.end(), sequence.pages.rbegin(), sequence.pages.rend());
    if (sequence.slot >= 0) free_slots_.push_back(sequence.slot);
    sequence = {};
  }

  /// These take the number of a layer among the recurrent ones.
  kd::View<float, 3> last_inputs(std::int64_t layer) {
    return kd::view(inputs_[layer], {slots_, sizes_.taps - 1, sizes_.channels()});
  }
  kd::View<float, 4> states(std::int64_t layer) {
    return kd::view(states_[layer], {slots_, sizes_.heads, sizes_.key_width, sizes_.value_width});
  }

 private:
  /// The last to be freed goes first.
  static std::int64_t take(std::vector<std::int64_t>& free) {
    if (free.empty()) throw std::length_error("the cache has no free page or slot");
    const std::int64_t last = free.back();
    free.pop_back();
    return last;
  }

  RecurrentSizes sizes_;
  std::int64_t slots_;
  std::vector<Buffer> inputs_, states_;
  std::vector<std::int64_t> free_pages_, free_slots_;
};

}  // namespace examples::generate
