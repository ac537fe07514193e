// A call of `linear_attention` once it has been checked, and those checks.
#pragma once

#include <cmath>

#include "kdispatch/detail/recurrent/operands.hpp"
#include "kdispatch/detail/recurrent/slots.hpp"
#include "kdispatch/plan/linear_attention_plan.hpp"
#include "kdispatch/types/recurrent_options.hpp"

namespace kdispatch::detail {

struct LinearAttention {
  LinearAttentionProblem problem{};
  Sequences sequences{};
  Index all_tokens = 0;  ///< without padding
  StateSlots slots{};
  /// These are [batch, heads, tokens, dim]. A ragged batch has a stride of 0 along its first axis.
  View<const float, 4> q{}, k{}, v{};
  View<const float, 4> decay{}, beta{};  ///< optional
  View<float, 4> out{};
  View<float, 4> state{};
  float scale = 1;
  bool normalizes = false;
  bool interleaved = false;

  Matrix<float> state_of(Index slot, Index head) const {
    return tokens_of(state, {.batch = slot}, head);
  }

  /// Of an operand with `count` heads, the one that goes with `head` of an operand with `more`.
  Index paired_head(Index head, Index more, Index count) const {
    return interleaved ? head % count : head / (more / count);
  }

  /// These take a head of the state, and the number of one of its readers.
  Index k_head(Index head) const { return paired_head(head, problem.heads, problem.k_heads); }
  Index out_head(Index head, Index reader) const {
    return interleaved ? reader * problem.heads + head : head * problem.readers() + reader;
  }
  Index q_head(Index head, Index reader) const {
    return paired_head(out_head(head, reader), problem.heads * problem.readers(), problem.q_heads);
  }

  /// The heads of the state, in an order in which those that share Q and K are neighbours.
  Index head_in_order(Index place) const {
    const Index sharers = problem.sharers();
    return interleaved ? place % sharers * (problem.heads / sharers) + place / sharers : place;
  }

  void clear_padding(const Sequence& sequence, Index head, Range cols) const {
    for (Index reader = 0; reader < problem.readers(); ++reader) {
      if (sequence.queries == sequence.padded_queries) return;
      set_to_zero(
          tokens_of(out, sequence, out_head(head, reader)).from(sequence.queries, cols.begin),
          sequence.padded_queries - sequence.queries, cols.size());
    }
  }
};

inline LinearAttention checked_linear_attention(
    const View<const float, 4>& q, const View<const float, 4>& k, const View<const float, 4>& v,
    const View<float, 4>& state, const View<float, 4>& out, const LinearAttentionOptions& options) {
  constexpr const char* op = "linear_attention";
  const auto [batch, q_heads, tokens, key_dim] = q.extents();
  const Index heads = v.extent(1);
  const Index value_dim = v.extent(3);
  LinearAttention call{
      .sequences = checked_queries(op, "q", batch, tokens, options.q_lengths, options.q_offsets),
      .q = with_plain_strides(q),
      .k = with_plain_strides(k),
      .v = with_plain_strides(v),
      .out = with_plain_strides(out),
      .state = with_plain_strides(state),
      .scale =
          options.scale.value_or(1 / std::sqrt(static_cast<float>(std::max<Index>(key_dim, 1)))),
      .normalizes = options.normalize,
      .interleaved = options.interleaved_heads};
  LinearAttentionProblem& problem = call.problem;
  problem = {call.sequences.count, 0, heads, q_heads, k.extent(1), key_dim, value_dim};
  check_problem(problem);
  check_extents(op, "k", k, {batch, problem.k_heads, tokens, key_dim});
  check_extents(op, "v", v, {batch, heads, tokens, value_dim});
  check_extents(op, "state", state, {state.extent(0), heads, key_dim, value_dim});
  check_extents(op, "out", out, {batch, std::max(heads, q_heads), tokens, value_dim});
  if (!std::isfinite(call.scale)) fail(op, ": scale is ", call.scale, ", expected a finite number");
  if (options.decay) {
    call.decay = broadcast(op, "decay", *options.decay, Indices<4>{batch, heads, tokens, key_dim});
    problem.decay_per_row = options.decay->extent(3) > 1;
  }
  if (options.beta) {
    const auto beta = broadcast(op, "beta", *options.beta, Indices<3>{batch, heads, tokens});
    call.beta = {Unchecked{},
                 beta.data(),
                 {batch, heads, tokens, 1},
                 {beta.stride(0), beta.stride(1), beta.stride(2), 0}};
    problem.delta_rule = true;
  }
  call.slots = checked_slots(op, options, problem.batch, state.extent(0));

  const auto check_output = [&](const char* name, const View<float, 4>& output) {
    check_writable(op, name, output);
    check_apart(op, name, output, "q", q);
    check_apart(op, name, output, "k", k);
    check_apart(op, name, output, "v", v);
    check_apart(op, name, output, "decay", options.decay);
    check_apart(op, name, output, "beta", options.beta);
    check_apart_from_lists(op, name, output, options);
  };
  check_output("out", out);
  check_output("state", state);
  check_apart(op, "out", out, "state", state);

  for (Index b = 0; b < problem.batch; ++b) {
    problem.tokens = std::max(problem.tokens, call.sequences[b].queries);
    call.all_tokens += call.sequences[b].queries;
  }
  return call;
}

}  // namespace kdispatch::detail
