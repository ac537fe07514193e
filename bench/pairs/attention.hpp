#pragma once

#include <cstdint>
#include <limits>

#include "pairs/pair.hpp"

namespace bench {

class Heads {
 public:
  explicit Heads(const kd::SdpaProblem& problem, Index copies = 1)
      : p_(problem),
        q_(p_.batch * p_.heads * p_.queries * p_.head_dim, 0),
        k_(make_copies<float>(copies, p_.batch * p_.kv_heads * p_.keys * p_.head_dim, 1)),
        v_(make_copies<float>(copies, k_[0].size(), 2)),
        out_(q_.size(), 3) {}

  std::string name() const { return name_of(p_); }

  void attend(const kd::SdpaOptions& options) { attend(0, p_.batch, p_.queries, options); }

  // The first `queries` of some items, on the next copy of the cache.
  void attend(Index first, Index items, Index queries, const kd::SdpaOptions& options) {
    const auto part = [&](const Buffer<float>& memory, Index heads, Index rows, Index used) {
      return kd::view(memory.data(), {p_.batch, heads, rows, p_.head_dim})
          .slice(0, first, items)
          .slice(2, 0, used);
    };
    copy_ = (copy_ + 1) % k_.size();
    kd::sdpa(serial, part(q_, p_.heads, p_.queries, queries),
             part(k_[copy_], p_.kv_heads, p_.keys, p_.keys),
             part(v_[copy_], p_.kv_heads, p_.keys, p_.keys),
             part(out_, p_.heads, p_.queries, queries), options);
  }

 private:
  kd::SdpaProblem p_;
  Buffer<float> q_;
  std::vector<Buffer<float>> k_, v_;
  Buffer<float> out_;
  std::size_t copy_ = 0;
};

inline void race_masked_prefill(const kd::SdpaProblem& problem, Index window) {
  const Index size = problem.keys;
  const Buffer<bool> mask(size * size, 4, [&](Index i) {
    const Index behind = i / size - i % size;
    return behind >= 0 && (window == 0 || behind < window);
  });
  const Buffer<float> bias(size * size, 5, [&](Index i) {
    return mask[i] ? 0 : -std::numeric_limits<float>::infinity();
  });
  Heads heads(problem);
  const std::string name = heads.name() + (window > 0 ? text(" band of ", window) : " causal");
  const auto option = [&] { heads.attend({.causal = kd::Causal::TopLeft, .window = window}); };
  race_pair(
      name + " mask", "the option", 1.2,
      [&] {
        heads.attend({.mask = kd::view(mask.data(), {1, 1, size, size})});
      },
      option);
  race_pair(
      name + " bias", "the option", 1.2,
      [&] {
        heads.attend({.bias = kd::view(bias.data(), {1, 1, size, size})});
      },
      option);
}

inline void race_padded_decode(const kd::SdpaProblem& problem) {
  const Index batch = problem.batch, keys = problem.keys;
  const Buffer<std::int64_t> lengths(batch, 4, [&](Index i) { return keys / 16 * (1 + i % 4); });
  const Buffer<bool> mask(batch * keys, 5, [&](Index i) { return i % keys < lengths[i / keys]; });
  Heads heads(problem);
  race_pair(
      heads.name() + " decode, padding as a mask", "kv_lengths", 1.3,
      [&] {
        heads.attend({.mask = kd::view(mask.data(), {batch, 1, 1, keys})});
      },
      [&] { heads.attend({.kv_lengths = kd::view(lengths.data(), {batch})}); });
}

inline void race_few_queries(const kd::SdpaProblem& p) {
  Heads heads(p, copies_beyond_caches(2 * p.heads * p.keys * p.head_dim * Index{sizeof(float)}));
  for (const Index queries : {2, 3}) {
    race_pair(
        text(heads.name(), " in memory, ", queries, " queries"), "one query", 1.3,
        [&] { heads.attend(0, 1, queries, {}); }, [&] { heads.attend(0, 1, 1, {}); });
  }
}

// One prompt among sequences that decode.
inline void race_mixed_batch(const kd::SdpaProblem& problem) {
  const Buffer<std::int64_t> lengths(problem.batch, 4,
                                     [&](Index i) { return i == 0 ? problem.queries : 1; });
  Heads heads(problem);
  constexpr kd::Causal causal = kd::Causal::BottomRight;
  race_pair(
      text(heads.name(), ", q_lengths of ", problem.queries, " and 1"), "a loop", 1.05,
      [&] {
        heads.attend({.causal = causal, .q_lengths = kd::view(lengths.data(), {problem.batch})});
      },
      [&] {
        for (Index i = 0; i < problem.batch; ++i)
          heads.attend(i, 1, lengths[i], {.causal = causal});
      });
}

inline void report_attention() {
  start_pairs("Attention");
  for (const Index size : {256, 1024}) {
    for (const Index window : {0, 128})
      race_masked_prefill({.heads = 8, .queries = size, .head_dim = 64}, window);
  }
  race_padded_decode({.batch = 4, .heads = 12, .queries = 1, .keys = 1024, .head_dim = 64});
  race_padded_decode({4, 32, 8, 1, 4096, 128});
  race_few_queries({.heads = 12, .queries = 3, .keys = 2048, .head_dim = 64});
  race_few_queries({.heads = 8, .queries = 3, .keys = 4096, .head_dim = 128});
  race_mixed_batch({.batch = 8, .heads = 8, .queries = 32, .keys = 1024, .head_dim = 64});
  race_mixed_batch({8, 16, 4, 64, 2048, 128});
}

}  // namespace bench
