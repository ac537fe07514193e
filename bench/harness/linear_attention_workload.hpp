// Gated DeltaNet's or Mamba-2's recurrence, on operands of [batch, tokens, heads, width].
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

struct LinearAttentionWorkload final : Workload {
  explicit LinearAttentionWorkload(const Case& spec)
      : batch(spec.integer("batch")),
        tokens(spec.integer("tokens")),
        heads(spec.integer("heads")),
        key_heads(spec.integer("key_heads")),
        key_dim(spec.integer("key_dim")),
        value_dim(spec.integer("value_dim")),
        delta_rule(spec.flag("delta_rule")),
        scale(delta_rule ? 1 / std::sqrt(float(key_dim)) : 1),
        q(batch * tokens * key_heads * key_dim, 0),
        k(q.size(), 1, 1 / std::sqrt(float(key_dim))),  // short enough for the delta rule
        v(batch * tokens * heads * value_dim, 2),
        decay(batch * tokens * heads, 3, [](Index i) { return -0.01F - float(i % 17) / 64; }),
        beta(decay.size(), 4, [](Index i) { return 0.1F + float(i % 13) / 16; }),
        out(v.size(), 5),
        first_state(batch * heads * key_dim * value_dim, 6),
        states(make_copies<float>(spec.integer("copies"), first_state.size(), 6)) {}

  Index copies() const override { return std::ssize(states); }

  void poison_output() override {
    out.poison();
    for (const Buffer<float>& state : states)
      std::copy_n(first_state.data(), state.size(), state.data());
  }

  Errors errors() const override {
    if (out.count_finite() != out.size()) return Errors::incomplete();
    Errors errors;
    for (const Index column : sample_positions(batch * heads * value_dim, 16))
      check_column(column / value_dim / heads, column / value_dim % heads, column % value_dim,
                   errors);
    return errors;
  }

  const Index batch, tokens, heads, key_heads, key_dim, value_dim;
  const bool delta_rule;
  const float scale;
  Buffer<float> q, k, v, decay, beta, out, first_state;
  std::vector<Buffer<float>> states;

  // A contestant sets these to what it takes.
  bool interleaved_heads = false;  // head h reads key head h % key_heads
  bool transposed_state = false;   // [value_dim, key_dim]

 private:
  // The columns of a state do not depend on each other.
  void check_column(Index item, Index head, Index column, Errors& errors) const {
    const Index key_head = interleaved_heads ? head % key_heads : head / (heads / key_heads);
    const auto place = [&](Index i) {
      return (item * heads + head) * key_dim * value_dim +
             (transposed_state ? column * key_dim + i : i * value_dim + column);
    };
    std::vector<double> state(key_dim);
    for (Index i = 0; i < key_dim; ++i) state[i] = first_state[place(i)];
    const auto recall = [&](const float* by) {
      return std::inner_product(state.begin(), state.end(), by, 0.0);
    };
    for (Index token = item * tokens; token < (item + 1) * tokens; ++token) {
      const Index own = token * heads + head, shared = (token * key_heads + key_head) * key_dim;
      for (double& element : state) element *= std::exp(double{decay[own]});
      const double value = v[own * value_dim + column];
      const double update = delta_rule ? beta[own] * (value - recall(&k[shared])) : value;
      for (Index i = 0; i < key_dim; ++i) state[i] += k[shared + i] * update;
      errors.add(out[own * value_dim + column], scale * recall(&q[shared]), 1e-4 * scale);
    }
    for (Index i = 0; i < key_dim; ++i) errors.add(states[0][place(i)], state[i], 1e-4);
  }
};

}  // namespace bench
