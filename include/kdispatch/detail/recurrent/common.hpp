// `Path::Common` for linear attention and its convolution: their definitions, in plain C++.
#pragma once

#include <cmath>

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/recurrent/causal_conv.hpp"
#include "kdispatch/detail/recurrent/linear_attention.hpp"
#include "kdispatch/detail/rows/copy.hpp"

namespace kdispatch::detail::common {

/// What a row of Q or of K is multiplied by.
inline double normalizing_factor(const LinearAttention& call, Matrix<const float> row) {
  if (!call.normalizes) return 1;
  double squares = normalize_epsilon;
  for (Index i = 0; i < call.problem.key_dim; ++i) squares += double{row(0, i)} * row(0, i);
  return 1 / std::sqrt(squares);
}

/// Takes one token into `state`, which is [key dim, value dim], and writes its outputs. `factors`
/// is scratch for each row.
inline void linear_attention_step(const LinearAttention& call, const Sequence& sequence, Index head,
                                  Index token, Matrix<float> state, double* factors) {
  const LinearAttentionProblem& problem = call.problem;
  const auto row_of = [&](const auto& view, Index its_head) {
    return tokens_of(view, sequence, its_head).from(token, 0);
  };
  const auto read = [&](Matrix<const float> row, Index col, const auto& weight) {
    double sum = 0;
    for (Index i = 0; i < problem.key_dim; ++i) sum += weight(i) * row(0, i) * state(i, col);
    return sum;
  };
  for (Index i = 0; i < problem.key_dim; ++i)
    factors[i] =
        call.decay.data() != nullptr ? std::exp(double{row_of(call.decay, head)(0, i)}) : 1;
  const Matrix<const float> k = row_of(call.k, call.k_head(head));
  const double k_factor = normalizing_factor(call, k);
  for (Index col = 0; col < problem.value_dim; ++col) {
    double update = row_of(call.v, head)(0, col);
    if (problem.delta_rule) {
      update -= k_factor * read(k, col, [&](Index i) { return factors[i]; });
      update *= row_of(call.beta, head)(0, 0);
    }
    for (Index i = 0; i < problem.key_dim; ++i)
      state(i, col) = static_cast<float>(factors[i] * state(i, col) + k_factor * k(0, i) * update);
  }
  for (Index reader = 0; reader < problem.readers(); ++reader) {
    const Matrix<const float> q = row_of(call.q, call.q_head(head, reader));
    const double scale = call.scale * normalizing_factor(call, q);
    const Matrix<float> out = row_of(call.out, call.out_head(head, reader));
    for (Index col = 0; col < problem.value_dim; ++col)
      out(0, col) = static_cast<float>(read(q, col, [&](Index /*i*/) { return scale; }));
  }
}

inline void linear_attention(const LinearAttention& call) {
  const Index rows = call.problem.key_dim;
  const Index cols = call.problem.value_dim;
  const Scratch scratch(1, [&](Carver& carver) {
    float* const state = carver.take<float>(checked_count<2>({rows, cols}));
    return std::pair{Matrix<float>{state, cols, 1}, carver.take<double>(rows)};
  });
  const auto [state, factors] = scratch[0];
  for (Index b = 0; b < call.problem.batch; ++b) {
    const Sequence sequence = call.sequences[b];
    for (Index head = 0; head < call.problem.heads; ++head) {
      const auto state_of = [&](Index slot) { return call.state_of(slot, head); };
      load_state(convert<float, float>, call.slots.read(b), state_of, state, rows, cols);
      for (Index token = 0; token < sequence.queries; ++token)
        linear_attention_step(call, sequence, head, token, state, factors);
      call.clear_padding(sequence, head, {0, cols});
      if (const Index slot = call.slots.written(b); slot >= 0)
        convert<float, float>(state, state_of(slot), rows, cols);
    }
  }
}

/// Takes one channel of one sequence at a time, through a copy of its state and its inputs.
inline void causal_conv(const CausalConv& conv) {
  const Index history = conv.problem.history();
  const Lease lease((history + conv.sequences.tokens) * Index{sizeof(float)},
                    conv.sequences.tokens);
  const Matrix<float> line{reinterpret_cast<float*>(lease.data()), 1, 1};
  for (Index b = 0; b < conv.problem.batch; ++b) {
    const Sequence sequence = conv.sequences[b];
    for (Index channel = 0; channel < conv.problem.channels; ++channel) {
      const auto state_of = [&](Index slot) { return conv.state_of(slot).from(0, channel); };
      load_state(convert<float, float>, conv.slots.read(b), state_of, line, history, 1);
      convert<float, float>(tokens_of(conv.x, sequence).from(0, channel), line.from(history, 0),
                            sequence.queries, 1);
      const Matrix<float> y = tokens_of(conv.y, sequence).from(0, channel);
      for (Index token = 0; token < sequence.padded_queries; ++token) {
        float sum = conv.bias.data != nullptr ? conv.bias(0, channel) : 0;
        for (Index tap = 0; tap < conv.problem.taps && token < sequence.queries; ++tap)
          sum += conv.filter(tap, channel) * line(token + tap * conv.problem.dilation, 0);
        y(token, 0) = token < sequence.queries ? activated(sum, conv.activation) : 0;
      }
      if (const Index slot = conv.slots.written(b); slot >= 0)
        convert<float, float>(line.from(sequence.queries, 0), state_of(slot), history, 1);
    }
  }
}

}  // namespace kdispatch::detail::common
