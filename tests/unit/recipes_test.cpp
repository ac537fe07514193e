// The code of docs/recipes.md, against each recipe's definition in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <valarray>
#include <vector>

#include "support/checks.hpp"
#include "support/recurrent.hpp"
#include "support/reference.hpp"

namespace recipes_test {

#include "recipes.inc"

using namespace support;

double silu(double x) { return x / (1 + std::exp(-x)); }

TEST(Recipes, Mamba2) {
  constexpr Index tokens = 20, heads = 2, dim = 3, n = 5, inner = heads * dim,
                  channels = inner + 2 * n;
  Random random(1);
  const Tensor<float, 3> gate(random, {1, tokens, inner}), xbc(random, {1, tokens, channels}),
      dt(random, {1, tokens, heads}), last(random, {1, 1, channels}),
      scratch(random, {1, tokens, inner}), y(random, {1, tokens, inner});
  const Tensor<float, 4> state(random, {1, heads, n, dim});
  const Tensor<float, 2> filter(random, {channels, 2});
  const Tensor<float, 1> bias(random, {channels}), dt_bias(random, {heads}), a(random, {heads}),
      d(random, {heads}), gamma(random, {inner});
  for_each_element(a.view(), [](float& x) { x = -std::exp(x); });

  Values states = state.values(), gated(tokens * inner), mixed(channels);
  for (Index t = 0; t < tokens; ++t) {
    for (Index c = 0; c < channels; ++c) {
      const double before = t > 0 ? xbc.view()(0, t - 1, c) : last.view()(0, 0, c);
      mixed[c] = silu(filter.view()(c, 0) * before + filter.view()(c, 1) * xbc.view()(0, t, c) +
                      bias.view()(c));
    }
    for (Index c = 0; c < inner; ++c) {
      const Index head = c / dim;
      const double step = std::log1p(std::exp(dt.view()(0, t, head) + dt_bias.view()(head)));
      double sum = d.view()(head) * mixed[c];
      for (Index i = 0; i < n; ++i) {
        double& s = states[(head * n + i) * dim + c % dim];
        s = s * std::exp(step * a.view()(head)) + step * mixed[inner + i] * mixed[c];
        sum += s * mixed[inner + n + i];
      }
      gated[t * inner + c] = sum * silu(gate.view()(0, t, c));
    }
  }
  mamba2({filter.view(), bias.view(), dt_bias.view(), a.view(), d.view(), gamma.view()},
         gate.view(), xbc.view(), dt.view(), last.view(), state.view(), scratch.view(), y.view());
  EXPECT_TRUE(holds(y, reference::rms_norm(gated, gamma.values(), 1e-5), 1e-4));
  EXPECT_TRUE(holds(state, states, 1e-5));
}

TEST(Recipes, RollingBackDrafts) {
  Random random(2);
  const Tensor<float, 4> q(random, {1, 2, 5, 4}), k(random, {1, 2, 5, 4}), v(random, {1, 2, 5, 4}),
      state(random, {1, 2, 4, 4}), out(random, {1, 2, 5, 4});
  const auto first = [&](Index count) {
    const auto of = [&](const Tensor<float, 4>& all) { return all.view().slice(2, 0, count); };
    return LinearAttentionReference({of(q), of(k), of(v), state.view(), of(out), {}});
  };
  const LinearAttentionReference drafted = first(5), accepted = first(2);
  verify(q.view(), k.view(), v.view(), state.view(), out.view(), {});
  EXPECT_TRUE(holds(out, drafted.out, 1e-5));
  accept({2}, q.view(), k.view(), v.view(), state.view(), out.view(), {});
  EXPECT_TRUE(holds(state, accepted.state, 1e-5));
}

/// Three queries of one head, on six keys.
struct Attended {
  /// Takes the keys that each query sees.
  Values by(const std::vector<Integers>& lists) const {
    Values expected(12);
    for (Index query = 0; query < 3; ++query) {
      Values weights;
      for (const Index key : lists[query]) {
        double score = 0;
        for (Index i = 0; i < 4; ++i) score += q.view()(0, 0, query, i) * k.view()(0, 0, key, i);
        weights.push_back(std::exp(score / 2));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (Index at = 0; at < 4 * std::ssize(weights); ++at)
        expected[4 * query + at % 4] +=
            weights[at / 4] / total * v.view()(0, 0, lists[query][at / 4], at % 4);
    }
    return expected;
  }

  Random random{3};
  Tensor<float, 4> q{random, {1, 1, 3, 4}}, k{random, {1, 1, 6, 4}}, v{random, {1, 1, 6, 4}},
      out{random, {1, 1, 3, 4}};
};

TEST(Recipes, ATreeOfDrafts) {
  const Attended p;
  attend_to_tree({-1, 0, 0}, p.q.view(), p.k.view(), p.v.view(), p.out.view());
  EXPECT_TRUE(holds(p.out, p.by({{0, 1, 2, 3}, {0, 1, 2, 3, 4}, {0, 1, 2, 3, 5}}), 1e-5));
}

TEST(Recipes, ListedKeys) {
  const Attended p;
  const Integers lists{5, 0, 2, 3, 4, 2};
  attend_to_listed(kd::view(lists, {3, 2}), p.q.view(), p.k.view(), p.v.view(), p.out.view());
  EXPECT_TRUE(holds(p.out, p.by({{5, 0}, {2, 3}, {4, 2}}), 1e-5));
}

TEST(Recipes, MultimodalRope) {
  Random random(4);
  const Tensor<float, 4> x(random, {1, 1, 2, 8});
  const std::vector<float> frequencies = kd::rope_frequencies(8, 100);
  const Integers positions{7, 8, 2, 3, 5, 1}, axis_of{0, 1, 2, 0};
  Values expected = x.values();
  for (Index pair = 0; pair < 8; ++pair) {
    const Index token = pair / 4, i = pair % 4;
    const double angle = frequencies[i] * static_cast<double>(positions[2 * axis_of[i] + token]);
    const double first = x.view()(0, 0, token, i), second = x.view()(0, 0, token, 4 + i);
    expected[8 * token + i] = first * std::cos(angle) - second * std::sin(angle);
    expected[8 * token + 4 + i] = first * std::sin(angle) + second * std::cos(angle);
  }
  multimodal_rope(x.view(), kd::view(positions, {3, 1, 2}), kd::view(frequencies, {4}), axis_of);
  EXPECT_TRUE(holds(x, expected, 1e-5));
}

TEST(Recipes, Lora) {
  Random random(5);
  const Tensor<float, 3> x(random, {1, 3, 6}), base(random, {1, 6, 5}), a(random, {1, 6, 2}),
      b(random, {1, 2, 5}), low(random, {1, 3, 2}), y(random, {1, 3, 5}), merged(random, {1, 6, 5});
  Values weights = reference::matmul(a.view(), b.view(), merged.view());
  for (Index i = 0; i < 30; ++i) weights[i] = weights[i] / 2 + base.view()(0, i / 5, i % 5);
  assign(merged.view(), weights);
  const Values expected = reference::matmul(x.view(), merged.view(), y.view());
  const auto packed = [](const auto& matrix) {
    return kd::pack_weights(matrix.view().select(0, 0));
  };
  lora(x.view(), packed(base), packed(a), packed(b), 0.5F, low.view(), y.view());
  EXPECT_TRUE(holds(y, expected, 1e-5));
}

}  // namespace recipes_test
