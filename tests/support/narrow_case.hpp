// One matmul with weights of 16 bits or fewer, with its operands and its answer.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <memory>
#include <optional>

#include "support/activation_error.hpp"
#include "support/matmul_case.hpp"
#include "support/quantized.hpp"

namespace support {

/// What a test needs of a product, whatever its types.
class NarrowProduct {
 public:
  virtual ~NarrowProduct() = default;

  /// Nothing but the library's call, for some rows of A and C.
  virtual void call(const kdispatch::Config& config, bool packed, Index first,
                    Index rows) const = 0;
  virtual void reset() const = 0;
  virtual Values result() const = 0;
  virtual bool gaps_untouched() const = 0;

  Values run(const kdispatch::Config& config) const {
    reset();
    call(config, spec.packed, 0, spec.m);
    return result();
  }

  testing::AssertionResult is_right(const Configs& configs) const {
    for (const kdispatch::Config& config : configs) {
      const Values found = run(config);
      std::size_t at = 0;
      testing::AssertionResult verdict = all_agree(
          found, expected_, [&](double x, double y) { return std::abs(x - y) <= bound_[at++]; });
      if (!gaps_untouched()) verdict = testing::AssertionFailure() << "a gap was written";
      if (!verdict) return verdict << '\n' << spec << note_ << '\n' << config;
    }
    return testing::AssertionSuccess();
  }

  MatmulCase spec;

 protected:
  /// From the real values of the operands. Each output may be off by `roundings` of its terms.
  void expect(Values a, Values b, Values c, Values bias, double roundings) {
    const Index batch = spec.a_batch == 1 ? spec.b_batch : spec.a_batch;
    const auto product = [&](double alpha, double beta) {
      return reference::matmul<double>(kdispatch::view(a, {spec.a_batch, spec.m, spec.k}),
                                       kdispatch::view(b, {spec.b_batch, spec.k, spec.n}),
                                       kdispatch::view(c, {batch, spec.m, spec.n}),
                                       {alpha, beta, kdispatch::view(bias, {spec.n})});
    };
    const Values sums = product(spec.alpha, spec.beta);
    expected_ = reference::activate(sums, spec.activation);
    bound_.resize(expected_.size());
    if (roundings == 0) return;
    for (Values* values : {&a, &b, &c, &bias}) {
      for (double& value : *values) value = std::abs(value);
    }
    const Values magnitudes = product(std::abs(spec.alpha), std::abs(spec.beta));
    for (std::size_t i = 0; i < bound_.size(); ++i) {
      bound_[i] = activation_error(spec.activation, 0.01, sums[i],
                                   roundings * epsilon<float> * magnitudes[i]);
    }
  }

  std::string note_;

 private:
  Values expected_;
  Values bound_;
};

/// `B` is an element type, or `QuantizedWeights`.
template <class A, class B, class C, bool QuantizeActivations = false>
class NarrowOperands : public NarrowProduct {
  static constexpr bool quantized = std::same_as<B, kdispatch::QuantizedWeights>;
  static constexpr bool integer = std::is_integral_v<A>;
  static constexpr bool has_options = std::same_as<C, float>;
  using Element = std::conditional_t<quantized, float, B>;
  using Weights = std::conditional_t<quantized, B, kdispatch::PackedWeights<Element>>;
  using Options = std::conditional_t<integer && !quantized, kdispatch::IntegerMatmulOptions,
                                     kdispatch::MatmulOptions<float>>;

 public:
  NarrowOperands(Random& random, const MatmulCase& wanted)
      : NarrowOperands(supported(wanted), random) {}

  void call(const kdispatch::Config& config, bool packed, Index first, Index rows) const override {
    const auto multiply = [&](const auto& b) {
      const kdispatch::RuntimeDispatcher on{config};
      const auto a = a_.input().slice(1, first, rows);
      const auto c = c_.view().slice(1, first, rows);
      if constexpr (has_options) {
        kdispatch::matmul(on, a, b, c, options_);
      } else {
        kdispatch::matmul(on, a, b, c);
      }
    };
    if constexpr (!quantized) {
      if (!packed) return multiply(b_.input());
    }
    multiply(weights_);
  }

  void reset() const override { assign(c_.view(), old_c_); }
  Values result() const override { return c_.values(); }
  bool gaps_untouched() const override { return c_.gaps_untouched(); }

 private:
  static MatmulCase supported(MatmulCase wanted) {
    if (quantized) wanted.b_batch = 1, wanted.packed = true;
    if (!has_options) wanted.alpha = 1, wanted.beta = 0, wanted.has_bias = false;
    if (!has_options) wanted.activation = kdispatch::Activation::None;
    return wanted;
  }

  NarrowOperands(const MatmulCase& shape, Random& random)
      : a_(random, {shape.a_batch, shape.m, shape.k}, shape.a, shape.contents),
        b_(random, {shape.b_batch, shape.k, quantized ? 0 : shape.n}, shape.b, shape.contents),
        c_(random, {shape.a_batch == 1 ? shape.b_batch : shape.a_batch, shape.m, shape.n}, shape.c,
           shape.beta == 0 ? Fill::Poison : shape.contents),
        bias_(random, {shape.n}, shape.bias, shape.contents),
        scales_(random, {shape.n}, shape.bias),
        zero_points_(random, {shape.n}, shape.bias),
        old_c_(c_.values()) {
    spec = shape;
    options_.alpha = static_cast<float>(spec.alpha);
    options_.beta = static_cast<float>(spec.beta);
    options_.activation = spec.activation;
    if (spec.has_bias) options_.bias = bias_.input();
    if constexpr (integer) {
      draw_integers(random);
    } else if constexpr (quantized) {
      draw_quantized(random);
    } else {
      expect(a_.values(), b_.values(), old_c_, bias(), roundings());
    }
    if constexpr (!quantized) {
      if (spec.b_batch == 1) weights_ = kdispatch::pack_weights(b_.input().select(0, 0));
    }
  }

  Values bias() const { return spec.has_bias ? bias_.values() : Values(spec.n); }
  /// Sums of small integers are exact in any order.
  double roundings() const { return spec.contents == Fill::Integers ? 0 : spec.k + 8; }

  void draw_integers(Random& random) {
    constexpr Index low = std::is_signed_v<A> ? -128 : 0;
    fill_between(random, a_.view(), low, low + 255);
    fill_between(random, b_.view(), -128, 127);
    fill_between(random, zero_points_.view(), -128, 127);
    Values a = a_.values();
    Values b = b_.values();
    if constexpr (has_options) {
      if (random.one_in(2))
        options_.a_zero_point = static_cast<int>(random.between(low, low + 255));
      if (random.one_in(2)) options_.b_zero_points = zero_points_.input();
      if (random.one_in(2)) options_.scales = scales_.input();
      note_ = printed(" a_zero_point=", options_.a_zero_point,
                      " b_zero_points=", options_.b_zero_points.has_value(),
                      " scales=", options_.scales.has_value());
      for (double& value : a) value -= options_.a_zero_point;
      for (Index at = 0; at < std::ssize(b); ++at) {
        if (options_.b_zero_points) b[at] -= zero_points_.view()(at % spec.n);
        if (options_.scales) b[at] *= scales_.view()(at % spec.n);
      }
    }
    expect(a, b, old_c_, bias(), has_options ? 8 : 0);
  }

  void draw_quantized(Random& random) {
    kdispatch::QuantizeOptions format = random_quantize_options(random);
    format.coarse_activations &= !QuantizeActivations;  // how it rounds depends on the CPU
    const bool has_zero_points = random.one_in(2);
    const bool exact = spec.contents == Fill::Integers;
    const Scales scales =
        exact ? Scales::PowersOfTwo : random.among({Scales::Float16, Scales::Float});
    const Imported<std::uint8_t> b(random, spec.k, spec.n, format, scales, has_zero_points);
    weights_ = b.weights;
    note_ = printed(" bits=", format.bits, " block=", format.block,
                    " zero_points=", has_zero_points, " scales=", static_cast<int>(scales));
    options_.quantize_activations = QuantizeActivations;
    if (!QuantizeActivations) return expect(a_.values(), b.values, old_c_, bias(), roundings());

    // Each run's values lie well clear of a tie between two codes, so the reference can round them.
    const Index run = std::min(format.block, 32);
    for_each_element(a_.view(), [&](float& value) {
      value =
          static_cast<float>(static_cast<double>(random.between(-126, 126)) + random.real() / 4);
    });
    for (Index row = 0; row < spec.a_batch * spec.m; ++row) {
      for (Index first = 0; first < spec.k; first += run) {
        const Index peak = random.between(first, std::min(first + run, spec.k) - 1);
        a_.view()(row / spec.m, row % spec.m, peak) = random.among({-127.0F, 127.0F});
        if (spec.a == Storage::Repeated) continue;
        const float unit = random.among({0.0F, 0.125F, 1.0F, 1.0F, 4.0F});
        for (Index at = first; at < std::min(first + run, spec.k); ++at) {
          a_.view()(row / spec.m, row % spec.m, at) *= unit;
        }
      }
    }
    expect(rounded_in_runs(a_.values(), run), b.values, old_c_, bias(), spec.k + 8);
  }

  Values rounded_in_runs(Values a, Index run) const {
    for (auto row = a.begin(); row != a.end(); row += spec.k) {
      for (Index first = 0; first < spec.k; first += run) {
        const std::span part(row + first, row + std::min(first + run, spec.k));
        double scale = 0;
        for (const double value : part) scale = std::max(scale, std::abs(value) / 127);
        for (double& value : part) value = scale == 0 ? 0 : std::round(value / scale) * scale;
      }
    }
    return a;
  }

  Tensor<A, 3> a_;
  Tensor<Element, 3> b_;
  Tensor<C, 3> c_;
  Tensor<float, 1> bias_;
  Tensor<float, 1> scales_;
  Tensor<std::int8_t, 1> zero_points_;
  Values old_c_;
  Weights weights_;
  Options options_;
};

}  // namespace support
