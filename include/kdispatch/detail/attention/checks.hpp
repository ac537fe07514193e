// From sdpa's views to a checked Attention.
#pragma once

#include <cmath>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/sdpa_options.hpp"

namespace kdispatch::detail {

inline void check_sdpa_scalars(const char* op, const SdpaOptions& options) {
  if (options.scale && !std::isfinite(*options.scale)) {
    fail(op, ": scale is ", *options.scale, ", expected a finite number");
  }
  if (!is_named(options.causal, causal_names)) {
    fail(op, ": causal ", static_cast<int>(options.causal), " is not a Causal");
  }
  if (options.window < 0) fail(op, ": window is ", options.window, ", but must not be negative");
  if (options.window > 0 && options.causal == Causal::None) {
    fail(op, ": window is ", options.window, ", but a window needs causal");
  }
  if (!(options.softcap >= 0) || std::isinf(options.softcap)) {
    fail(op, ": softcap is ", options.softcap,
         ", expected a finite positive number, or 0 for none");
  }
}

inline void check_head_counts(const char* op, Index heads, Index kv_heads) {
  if (kv_heads == 0 ? heads != 0 : heads % kv_heads != 0) {
    fail(op, ": the ", kv_heads, " key/value heads do not divide the ", heads, " query heads");
  }
}

inline void check_lengths(const char* op, const char* name,
                          const View<const std::int64_t, 1>& lengths, Index batch, Index limit) {
  check_extents(op, name, lengths, {batch});
  for (Index item = 0; item < batch; ++item) {
    if (lengths(item) < 0 || lengths(item) > limit) {
      fail(op, ": ", name, "[", item, "] is ", lengths(item), ", expected a length of 0 to ",
           limit);
    }
  }
}

/// `scores` is [batch, heads, queries, keys].
inline void check_sdpa_options(const char* op, const SdpaOptions& options,
                               const Indices<4>& scores) {
  check_sdpa_scalars(op, options);
  if (options.mask) broadcast(op, "mask", *options.mask, scores);
  if (options.bias) broadcast(op, "bias", *options.bias, scores);
  if (options.kv_lengths)
    check_lengths(op, "kv_lengths", *options.kv_lengths, scores[0], scores[3]);
  if (options.q_lengths) check_lengths(op, "q_lengths", *options.q_lengths, scores[0], scores[2]);
}

template <class B>
void check_sdpa(const View<const float, 4>& q, const View<const B, 4>& k, const View<const B, 4>& v,
                const View<float, 4>& out, const SdpaOptions& options) {
  constexpr const char* op = "sdpa";
  const auto [batch, heads, queries, dim] = q.extents();
  const Index kv_heads = k.extent(1);
  const Index keys = k.extent(2);
  check_extents(op, "k", k, {batch, kv_heads, keys, dim});
  check_extents(op, "v", v, {batch, kv_heads, keys, v.extent(3)});
  check_extents(op, "out", out, {batch, heads, queries, v.extent(3)});
  check_head_counts(op, heads, kv_heads);
  check_sdpa_options(op, options, {batch, heads, queries, keys});
  check_writable(op, "out", out);
  check_apart(op, "out", out, "q", q);
  check_apart(op, "out", out, "k", k);
  check_apart(op, "out", out, "v", v);
  if (options.mask) check_apart(op, "out", out, "mask", *options.mask);
  if (options.bias) check_apart(op, "out", out, "bias", *options.bias);
  if (options.kv_lengths) check_apart(op, "out", out, "kv_lengths", *options.kv_lengths);
  if (options.q_lengths) check_apart(op, "out", out, "q_lengths", *options.q_lengths);
}

/// For arguments that have been checked. Inlined, GCC 12 takes absent options for uninitialised.
template <class B>
[[gnu::noinline]] Attention<B> attention_of(const View<const float, 4>& q,
                                            const View<const B, 4>& k, const View<const B, 4>& v,
                                            const View<float, 4>& out, const SdpaOptions& options) {
  const auto [batch, heads, queries, dim] = q.extents();
  const Indices<4> scores{batch, heads, queries, k.extent(2)};
  Attention<B> attention{
      .problem = {batch, heads, k.extent(1), queries, k.extent(2), dim, v.extent(3), options.causal,
                  options.window},
      .q = q,
      .k = k,
      .v = v,
      .out = out,
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(std::max<Index>(dim, 1)))),
      .softcap = options.softcap};
  if (options.mask) attention.mask = broadcast("sdpa", "mask", *options.mask, scores);
  if (options.bias) attention.bias = broadcast("sdpa", "bias", *options.bias, scores);
  if (options.kv_lengths) attention.kv_lengths = *options.kv_lengths;
  if (options.q_lengths) attention.q_lengths = *options.q_lengths;
  return attention;
}

template <class... Elements>
concept NotAllFloat = !(InputOf<Elements, float> && ...);

}  // namespace kdispatch::detail
