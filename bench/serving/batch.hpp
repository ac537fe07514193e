// Sequences of one length with a cache in memory, contiguous or in pages.
#pragma once

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <string>

#include "pairs/pair.hpp"

namespace bench {

template <class T>
class Batch {
 public:
  // A `page_size` of 0 means no pages. The pages of all the copies lie in one random order.
  Batch(const kd::SdpaProblem& problem, Index page_size, bool in_memory)
      : p_(problem),
        slots_(page_size > 0 ? page_size : p_.keys),
        paged_(page_size > 0),
        copies_(in_memory ? copies_beyond_caches(2 * rows() * p_.head_dim * Index{sizeof(T)}) : 1),
        q_(p_.batch * p_.heads * p_.queries * p_.head_dim, 0),
        out_(q_.size(), 3),
        k_(copies_ * rows() * p_.head_dim, 1, element),
        v_(k_.size(), 2, element),
        scales_(std::is_integral_v<T> ? 2 * copies_ * rows() : 0, 4, [](Index) { return 0.01F; }),
        lengths_(p_.batch, p_.keys),
        table_(copies_ * p_.batch * p_.keys / slots_) {
    std::iota(table_.begin(), table_.end(), 0);
    for (std::size_t left = table_.size(); left > 1; --left)
      std::swap(table_[left - 1], table_[scramble(left) % left]);
  }

  // The problem's queries of every sequence.
  void attend(const kd::RuntimeDispatcher& on, const kd::SdpaOptions& options) {
    next_copy();
    attend(on, 0, p_.batch, {p_.batch, p_.heads, p_.queries, p_.head_dim}, options);
  }

  void next_copy() { copy_ = (copy_ + 1) % copies_; }

  // Queries of those extents, for `count` sequences from `first` on.
  void attend(const kd::RuntimeDispatcher& on, Index first, Index count,
              const std::array<Index, 4>& queries, kd::SdpaOptions options) const {
    const Index pages = std::ssize(table_);
    first += copy_ * p_.batch;
    const auto mine = [&](const auto& all) { return paged_ ? all : all.slice(0, first, count); };
    const auto cached = [&](const Buffer<T>& memory) {
      return mine(kd::view(memory.data(), {pages, p_.kv_heads, slots_, p_.head_dim}));
    };
    if (paged_) {
      options.kv_lengths = kd::view(lengths_, {count});
      options.page_table =
          kd::view(table_, {copies_ * p_.batch, p_.keys / slots_}).slice(0, first, count);
    }
    if constexpr (std::is_integral_v<T>) {
      const auto scales = kd::view(scales_.data(), {2, pages, p_.kv_heads, slots_});
      options.k_scales = mine(scales.select(0, 0));
      options.v_scales = mine(scales.select(0, 1));
    }
    options.causal = p_.causal;
    kd::sdpa(on, kd::view(q_.data(), queries), cached(k_), cached(v_),
             kd::view(out_.data(), queries), options);
  }

 private:
  Index rows() const { return p_.batch * p_.kv_heads * p_.keys; }

  static T element(Index i) {
    const auto code = static_cast<float>(scramble(i) % 255) - 127;
    return static_cast<T>(std::is_integral_v<T> ? code : code / 100);
  }

  kd::SdpaProblem p_;
  Index slots_;
  bool paged_;
  Index copies_;
  Buffer<float> q_, out_;
  Buffer<T> k_, v_;
  Buffer<float> scales_;
  std::vector<std::int64_t> lengths_, table_;
  Index copy_ = 0;
};

}  // namespace bench
