// The keys and values of every layer, in pages that sequences take and give back.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "generate/model.hpp"
#include "support/kv_memory.hpp"

namespace examples::generate {

struct Sequence {
  std::int64_t length = 0;  ///< the tokens in the cache
  std::vector<std::int64_t> pages;
};

class PagedCache : public KvMemory {
 public:
  static constexpr std::int64_t page_size = 64;

  static std::int64_t pages_for(std::int64_t tokens) {
    return (tokens + page_size - 1) / page_size;
  }

  PagedCache(const Model& model, CacheType type, std::int64_t pages)
      : KvMemory(type, std::ssize(model.layers),
                 {pages, model.kv_heads, page_size, model.head_width}) {
    for (std::int64_t page = pages; page-- > 0;) free_.push_back(page);
  }

  /// Gives the sequence the pages for so many tokens in all. The last to be freed go first.
  void grow(Sequence& sequence, std::int64_t tokens) {
    for (; std::ssize(sequence.pages) < pages_for(tokens); free_.pop_back()) {
      if (free_.empty()) throw std::length_error("the KV cache has no free page");
      sequence.pages.push_back(free_.back());
    }
  }

  void release(Sequence& sequence) {
    free_.insert(free_.end(), sequence.pages.rbegin(), sequence.pages.rend());
    sequence = {};
  }

 private:
  std::vector<std::int64_t> free_;
};

}  // namespace examples::generate
