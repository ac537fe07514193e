// Checks the arguments of `sdpa`, and turns them into an `Attention`.
#pragma once

#include <cmath>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/attention/sequence_checks.hpp"
#include "kdispatch/types/attention_options.hpp"

namespace kdispatch::detail {

template <class... Elements>
concept NotAllFloat = !(InputOf<Elements, float> && ...);

inline void check_sdpa_scalars(const char* op, const SdpaOptions& options) {
  if (options.scale && !std::isfinite(*options.scale)) {
    fail(op, ": scale is ", *options.scale, ", expected a finite number");
  }
  if (!is_named(options.causal, causal_names)) {
    fail(op, ": causal ", static_cast<int>(options.causal), " is not a Causal");
  }
  if (options.window < 0) fail(op, ": window is ", options.window, ", but must not be negative");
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

inline Indices<4> score_extents(const Sequences& sequences, Index heads) {
  return {sequences.count, heads, sequences.tokens, sequences.capacity};
}

/// Checks the options that act on the scores, and completes `sequences` with them.
inline void set_score_options(const char* op, const SdpaOptions& options, Index heads,
                              Sequences& sequences) {
  check_sdpa_scalars(op, options);
  sequences.causal = options.causal;
  sequences.window = options.window;
  if (options.mask) broadcast(op, "mask", *options.mask, score_extents(sequences, heads));
  if (options.bias) broadcast(op, "bias", *options.bias, score_extents(sequences, heads));
  if (options.sinks) check_extents(op, "sinks", *options.sinks, {heads});
  if (options.log_sum_exp) {
    check_extents(op, "log_sum_exp", *options.log_sum_exp,
                  {sequences.is_ragged() ? 1 : sequences.count, heads, sequences.tokens});
  }
}

/// Calls `visit(name, view)` for each option that is an input, present or not.
template <class Visit>
void for_each_input(const SdpaOptions& options, const Visit& visit) {
  visit("mask", options.mask);
  visit("bias", options.bias);
  visit("kv_lengths", options.kv_lengths);
  visit("q_lengths", options.q_lengths);
  visit("page_table", options.page_table);
  visit("q_offsets", options.q_offsets);
  visit("k_scales", options.k_scales);
  visit("v_scales", options.v_scales);
  visit("sinks", options.sinks);
}

/// Erases the element type of K or V. `name` names its scales in an error message.
template <class B, class Scale>
Cached cached_of(const char* op, const char* name, const View<B, 4>& view,
                 const std::optional<View<Scale, 3>>& scales, Index pages) {
  const auto strides = with_plain_strides(view).strides();
  Cached cached{Matrix<B>{view.data(), strides[2], strides[3]}, strides[0], strides[1],
                view.extent(3)};
  if (scales)
    cached.scales = broadcast(op, name, *scales, Indices<3>{pages, view.extent(1), view.extent(2)});
  return cached;
}

/// Builds an `Attention` from arguments that have been checked. It is out of line because GCC 12
/// otherwise warns that absent options are uninitialised.
[[gnu::noinline]] inline Attention attention_of(const Sequences& sequences,
                                                const View<const float, 4>& q, Index kv_heads,
                                                const Cached& k, const Cached& v,
                                                const View<float, 4>& out,
                                                const SdpaOptions& options) {
  const Index heads = q.extent(1);
  const Index queries = sequences.is_ragged()
                            ? ceil_div(sequences.tokens, std::max<Index>(sequences.count, 1))
                            : sequences.tokens;
  Attention attention{
      .problem = {sequences.count, heads, kv_heads, queries, sequences.capacity, k.dim, v.dim,
                  options.causal, options.window},
      .sequences = sequences,
      .q = with_plain_strides(q),
      .k = k,
      .v = v,
      .out = with_plain_strides(out),
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(std::max<Index>(k.dim, 1)))),
      .softcap = options.softcap,
      .may_round = options.quantize_activations};
  const Indices<4> scores = score_extents(sequences, heads);
  if (options.mask) attention.mask = broadcast("sdpa", "mask", *options.mask, scores);
  if (options.bias) attention.bias = broadcast("sdpa", "bias", *options.bias, scores);
  if (options.sinks) attention.sinks = *options.sinks;
  if (options.log_sum_exp) attention.log_sum_exp = with_plain_strides(*options.log_sum_exp);
  return attention;
}

template <class B>
Attention checked_attention(const View<const float, 4>& q, const View<const B, 4>& k,
                            const View<const B, 4>& v, const View<float, 4>& out,
                            const SdpaOptions& options) {
  constexpr const char* op = "sdpa";
  const auto [batch, heads, tokens, dim] = q.extents();
  Sequences sequences =
      checked_queries(op, "q", batch, tokens, options.q_lengths, options.q_offsets);
  const Index pages = options.page_table ? k.extent(0) : sequences.count;
  const auto check_cached = [&](const char* name, const View<const B, 4>& cached, Index width) {
    const bool shared = !options.page_table && cached.extent(0) == 1;
    check_extents(op, name, cached, {shared ? 1 : pages, k.extent(1), k.extent(2), width});
  };
  check_cached("k", k, dim);
  check_cached("v", v, v.extent(3));
  check_extents(op, "out", out, {batch, heads, tokens, v.extent(3)});
  check_head_counts(op, heads, k.extent(1));
  check_has_scales<B>(op, "k_scales", options.k_scales);
  check_has_scales<B>(op, "v_scales", options.v_scales);

  if (options.page_table && !options.kv_lengths) fail(op, ": a page_table needs kv_lengths");
  set_pages(op, "page_table", options.page_table, k.extent(2), sequences);
  if (options.kv_lengths) set_kv_lengths(op, "kv_lengths", *options.kv_lengths, sequences);
  set_score_options(op, options, heads, sequences);
  check_pages(op, "page_table", sequences, pages, &Sequence::read);

  const auto check_output = [&](const char* name, const auto& output) {
    check_writable(op, name, output);
    const auto apart = [&](const char* input_name, const auto& input) {
      check_apart(op, name, output, input_name, input);
    };
    apart("q", q);
    apart("k", k);
    apart("v", v);
    for_each_input(options, apart);
  };
  check_output("out", out);
  if (options.log_sum_exp) check_output("log_sum_exp", *options.log_sum_exp);
  check_apart(op, "out", out, "log_sum_exp", options.log_sum_exp);
  return attention_of(sequences, q, k.extent(1),
                      cached_of(op, "k_scales", k, options.k_scales, pages),
                      cached_of(op, "v_scales", v, options.v_scales, pages), out, options);
}

}  // namespace kdispatch::detail
