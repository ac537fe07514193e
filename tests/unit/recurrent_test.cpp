// What the differential tests of linear attention and its convolution do not draw: long and hard
// sequences, equal bits, and bad input.
#include "support/recurrent.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace recurrent_test {

namespace kd = kdispatch;
using namespace support;
using Integers = std::vector<std::int64_t>;

kd::View<const std::int64_t, 1> list(const Integers& values) {
  return kd::view(values, {values.size()});
}

/// Gated DeltaNet on two heads.
struct Operands {
  Operands(Random& random, Index batch, Index tokens, Index dim, Index cols)
      : q(random, {batch, 1, tokens, dim}),
        k(random, {batch, 1, tokens, dim}),
        v(random, {batch, 2, tokens, cols}),
        decay(random, {batch, 2, tokens, 1}),
        beta(random, {batch, 2, tokens}),
        state(random, {batch, 2, dim, cols}),
        out(random, {batch, 2, tokens, cols}),
        first_state(state.values()),
        call{q.view(),   k.view(),
             v.view(),   state.view(),
             out.view(), {.decay = decay.view(), .beta = beta.view(), .normalize = true}} {
    for_each_element(decay.view(), [](float& x) { x = -std::abs(x) / 8; });
    for_each_element(beta.view(), [](float& x) { x = std::abs(x); });
  }

  void run(const kd::Config& config) const {
    assign(state.view(), first_state);
    fill(out.view(), INFINITY);
    call(kd::RuntimeDispatcher{config});
  }

  void expect_near_the_reference(double tolerance) const {
    const LinearAttentionReference wanted(call);
    for (const kd::Path path : {kd::Path::Simd, kd::Path::Tiled}) {
      run({.path = path});
      EXPECT_TRUE(holds(out, wanted.out, tolerance)) << path;
      EXPECT_TRUE(holds(state, wanted.state, tolerance)) << path;
    }
  }

  Tensor<float, 4> q, k, v, decay;
  Tensor<float, 3> beta;
  Tensor<float, 4> state, out;
  Values first_state;
  LinearAttentionCall call;
};

TEST(LinearAttention, StaysRightOverAHundredThousandTokens) {
  Random random(1);
  const Operands p(random, 1, 100'000, 4, 2);
  for_each_element(p.decay.view(), [](float& x) { x /= 1000; });
  p.expect_near_the_reference(1e-5);
}

TEST(LinearAttention, StaysRightWhenEveryKeyIsTheSame) {
  Random random(2);
  for (const float beta : {0.5F, 1.0F, 2.0F}) {
    const Operands p(random, 1, 200, 16, 8);
    for (Index token = 1; token < 200; ++token)
      kd::copy(p.k.view().select(2, 0), p.k.view().select(2, token));
    fill(p.beta.view(), beta);
    p.expect_near_the_reference(1e-4);
  }
}

TEST(LinearAttention, StaysRightWhenTheDecayUnderflows) {
  Random random(3);
  const Operands p(random, 1, 100, 16, 8);
  for_each_element(p.decay.view(), [&](float& x) {
    x = random.among({x, x, -60.0F, -200.0F, -INFINITY});
  });
  p.expect_near_the_reference(1e-5);
}

TEST(LinearAttention, NormalizesKeysWhoseSquaresOverflow) {
  Random random(4);
  const Operands p(random, 1, 20, 16, 8);
  for_each_element(p.k.view(), [](float& x) { x *= 1e30F; });
  p.expect_near_the_reference(1e-5);
}

TEST(LinearAttention, ANanStaysInItsSequenceAndReachesNoEarlierToken) {
  for (int operand = 0; operand < 5; ++operand) {
    Random random(5);
    const Operands p(random, 2, 40, 16, 8);
    const std::array spoiled{&p.q.view()(1, 0, 21, 3), &p.k.view()(1, 0, 21, 3),
                             &p.v.view()(1, 1, 21, 3), &p.decay.view()(1, 1, 21, 0),
                             &p.beta.view()(1, 1, 21)};
    *spoiled.at(operand) = NAN;
    p.expect_near_the_reference(1e-5);
    EXPECT_TRUE(std::isnan(p.out.view()(1, 1, 21, 3)));
    EXPECT_TRUE(std::isfinite(p.out.view()(1, 1, 20, 3)));
  }
}

TEST(LinearAttention, ANanInTheStateOutlastsADecayThatUnderflows) {
  Random random(5);
  Operands p(random, 1, 40, 16, 8);
  p.call.options.beta.reset();
  fill(p.decay.view(), -5);
  p.v.view()(0, 1, 2, 3) = NAN;
  p.expect_near_the_reference(1e-5);
  EXPECT_TRUE(std::isnan(p.state.view()(0, 1, 0, 3)));
}

TEST(LinearAttention, ReproducibleBitsDoNotDependOnHowTokensAreDividedAmongCalls) {
  Random random(6);
  const Operands p(random, 1, 45, 24, 72);
  p.run({.kernel = eager, .reproducible = true});
  const Values out = p.out.values();
  const Values state = p.state.values();
  assign(p.state.view(), p.first_state);
  fill(p.out.view(), NAN);
  for (const auto [first, count] : {Extents<2>{0, 1}, {1, 2}, {3, 19}, {22, 23}}) {
    LinearAttentionCall part = p.call;
    for (auto* view : {&part.q, &part.k, &part.v, &part.out}) *view = view->slice(2, first, count);
    part.options.decay = part.options.decay->slice(2, first, count);
    part.options.beta = part.options.beta->slice(2, first, count);
    part(kd::RuntimeDispatcher{{.max_threads = 1, .reproducible = true}});
  }
  EXPECT_TRUE(same_bits(p.out.values(), out));
  EXPECT_TRUE(same_bits(p.state.values(), state));
}

TEST(LinearAttention, ThePlanPicksAKernelAndKeepsTheThreadsBusy) {
  const auto plan = [](kd::LinearAttentionProblem problem, int threads) {
    problem.key_dim = problem.value_dim = 128;
    return kd::plan({}, problem, {.threads = threads});
  };
  EXPECT_TRUE(mentions(printed(plan({.tokens = 1, .heads = 16}, 1)), {"Simd", "streaming"}));
  EXPECT_TRUE(mentions(printed(plan({.tokens = 512, .heads = 16}, 1)), {"Tiled", "chunked"}));
  EXPECT_EQ(plan({.tokens = 512, .decay_per_row = true}, 1).path, kd::Path::Simd);
  for (const int threads : {2, 16, 64})
    EXPECT_EQ(plan({.tokens = 512, .heads = 16, .q_heads = 1, .k_heads = 1}, threads).threads,
              threads);
}

TEST(LinearAttention, BadInputWritesNeitherTheOutputNorTheState) {
  Random random(7);
  const Operands p(random, 2, 3, 4, 4);
  const Tensor<float, 4> three_heads(random, {2, 3, 3, 4});
  const Values out = p.out.values();
  const auto refused = [&](const auto& change, Phrases phrases) {
    LinearAttentionCall call = p.call;
    change(call);
    return refuses([&] { call(kd::RuntimeDispatcher{}); }, phrases);
  };
  EXPECT_TRUE(refused([&](auto& c) { c.k = three_heads.view(); }, {"3 heads of k", "2 of v"}));
  EXPECT_TRUE(refused([&](auto& c) { c.q = three_heads.view(); }, {"q has 3 heads and v has 2"}));
  EXPECT_TRUE(
      refused([](auto& c) { c.state = c.state.slice(2, 0, 3); }, {"state", "[2, 2, 4, 4]"}));
  EXPECT_TRUE(
      refused([](auto& c) { c.state = c.state.slice(0, 0, 1); }, {"1 slots", "2 sequences"}));
  EXPECT_TRUE(refused([](auto& c) { c.out = c.v; }, {"out overlaps v"}));
  EXPECT_TRUE(refused([](auto& c) { c.options.scale = NAN; }, {"scale"}));
  EXPECT_TRUE(
      refused([](auto& c) { c.options.decay = c.v.slice(3, 0, 3); }, {"decay", "broadcast"}));
  const auto refused_slots = [&](const Integers& read, const Integers& written, Phrases phrases) {
    return refused(
        [&](LinearAttentionCall& c) {
          if (!read.empty()) c.options.read_slots = list(read);
          if (!written.empty()) c.options.write_slots = list(written);
        },
        phrases);
  };
  EXPECT_TRUE(refused_slots({0, 2}, {}, {"read_slots[1] is 2", "out of range"}));
  EXPECT_TRUE(refused_slots({}, {-2, 1}, {"write_slots[0] is -2"}));
  EXPECT_TRUE(refused_slots({1, 1}, {}, {"slot 1 is written twice"}));
  EXPECT_TRUE(
      refused_slots({}, {1, 0}, {"slot 0 is written by sequence 1 and read by sequence 0"}));
  EXPECT_TRUE(refused_slots({-1, 1}, {}, {"read_slots[0] is -1", "write_slots"}));
  EXPECT_TRUE(holds(p.out, out));
  EXPECT_TRUE(holds(p.state, p.first_state));
}

TEST(CausalConv, BitsDoNotDependOnHowTokensAreDividedAmongCalls) {
  Random random(8);
  const Tensor<float, 3> x(random, {1, 14, 75}), y(random, {1, 14, 75}), state(random, {1, 3, 75});
  const Tensor<float, 2> filter(random, {75, 4});
  const Values first_state = state.values();
  const kd::CausalConvOptions silu{.activation = kd::Activation::Silu};
  kd::causal_conv1d(x.view(), filter.view(), state.view(), y.view(), silu);
  assign(state.view(), first_state);
  for (Index t = 0; t < 14; ++t) {
    const auto token = x.view().slice(1, t, 1);
    kd::causal_conv1d(token, filter.view(), state.view(), token, silu);
  }
  EXPECT_TRUE(same_bits(x.values(), y.values()));
}

TEST(CausalConv, BadInputWritesNeitherTheOutputNorTheState) {
  Random random(9);
  const Tensor<float, 3> x(random, {2, 5, 6}), state(random, {2, 3, 6});
  const Tensor<float, 2> filter(random, {6, 4});
  const Values old_x = x.values();
  const Values old_state = state.values();
  const auto refused = [&](const kd::View<float, 2>& taps, const kd::CausalConvOptions& options,
                           Phrases phrases) {
    return refuses([&] { kd::causal_conv1d(x.view(), taps, state.view(), x.view(), options); },
                   phrases);
  };
  const Integers twice{1, 1};
  EXPECT_TRUE(refused(filter.view(), {.dilation = 2}, {"state", "[2, 6, 6]"}));
  EXPECT_TRUE(refused(filter.view(), {.dilation = 0}, {"dilation is 0"}));
  EXPECT_TRUE(refused(filter.view().slice(0, 0, 5), {}, {"filter", "[6, 4]"}));
  EXPECT_TRUE(refused(filter.view().slice(1, 0, 0), {}, {"0 taps"}));
  EXPECT_TRUE(refused(filter.view(), {.write_slots = list(twice)}, {"written twice"}));
  EXPECT_TRUE(holds(x, old_x));
  EXPECT_TRUE(holds(state, old_state));
}

}  // namespace recurrent_test
