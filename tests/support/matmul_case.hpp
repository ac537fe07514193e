// One matmul with its operands, to be run under many configs.
#pragma once

#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <ostream>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"
#include "support/tensor.hpp"

namespace support {

struct MatmulCase {
  Index m = 1;
  Index n = 1;
  Index k = 1;
  Index a_batch = 1;
  Index b_batch = 1;
  Storage a = Storage::Dense;
  Storage b = Storage::Dense;
  Storage c = Storage::Dense;
  bool packed = false;  ///< needs a `b_batch` of 1
  double alpha = 1;
  double beta = 0;
  bool has_bias = false;
  Storage bias = Storage::Dense;
  kdispatch::Activation activation = kdispatch::Activation::None;
  Fill contents = Fill::Integers;
};

inline std::ostream& operator<<(std::ostream& out, const MatmulCase& spec) {
  return out << "m=" << spec.m << " n=" << spec.n << " k=" << spec.k << " a=" << spec.a_batch << 'x'
             << spec.a << " b=" << spec.b_batch << 'x' << spec.b << " c=" << spec.c
             << " packed=" << spec.packed << " alpha=" << spec.alpha << " beta=" << spec.beta
             << " has_bias=" << spec.has_bias << " bias=" << spec.bias
             << " activation=" << spec.activation;
}

/// `spec` with a random epilogue.
inline MatmulCase with_options(Random& random, MatmulCase spec) {
  spec.alpha = random.among({1.0, 1.0, -2.0, 0.5});
  spec.beta = random.among({0.0, 0.0, 1.0, -0.5});
  spec.has_bias = random.one_in(2);
  spec.activation = random.one_in(2) ? kdispatch::Activation::None : random.among(activations);
  if (spec.activation > kdispatch::Activation::Relu) spec.contents = Fill::Reals;
  return spec;
}

/// `spec` with random layouts. Half are dense, since the fastest loops need that.
inline MatmulCase with_layouts(Random& random, MatmulCase spec) {
  spec.a = random.one_in(2) ? Storage::Dense : random.among(input_storages);
  spec.b = random.one_in(2) ? random.among({Storage::Dense, Storage::Transposed})
                            : random.among(input_storages);
  spec.c = random.one_in(2) ? Storage::Dense : random.among(output_storages);
  spec.bias = random.one_in(2) ? Storage::Dense : random.among(input_storages);
  spec.packed = spec.b_batch == 1 && random.one_in(4);
  return spec;
}

template <class T>
class MatmulOperands {
 public:
  MatmulOperands(Random& random, const MatmulCase& wanted)
      : spec(wanted),
        a(random, {spec.a_batch, spec.m, spec.k}, spec.a, spec.contents),
        b(random, {spec.b_batch, spec.k, spec.n}, spec.b, spec.contents),
        c(random, {spec.a_batch == 1 ? spec.b_batch : spec.a_batch, spec.m, spec.n}, spec.c,
          spec.beta == 0 ? Fill::Poison : spec.contents),
        bias(random, {spec.n}, spec.bias, spec.contents),
        options{.alpha = static_cast<T>(spec.alpha),
                .beta = static_cast<T>(spec.beta),
                .activation = spec.activation},
        old_c_(c.values()) {
    if (spec.has_bias) options.bias = bias.input();
  }

  void reset() const { assign(c.view(), old_c_); }

  Values expected() const {
    reset();
    return reference::matmul(a.view(), b.view(), c.view(), options);
  }

  double tolerance() const {
    return spec.contents == Fill::Integers ? 0 : epsilon<T> * static_cast<double>(16 + 2 * spec.k);
  }

  void run(const kdispatch::Config& config) const {
    reset();
    const kdispatch::RuntimeDispatcher dispatcher{config};
    if (!spec.packed) return kdispatch::matmul(dispatcher, a.input(), b.input(), c.view(), options);
    const auto weights = kdispatch::pack_weights(dispatcher, b.input().select(0, 0));
    kdispatch::matmul(dispatcher, a.input(), weights, c.view(), options);
  }

  MatmulCase spec;
  Tensor<T, 3> a;
  Tensor<T, 3> b;
  Tensor<T, 3> c;
  Tensor<T, 1> bias;
  kdispatch::MatmulOptions<T> options;

 private:
  Values old_c_;
};

template <class T>
testing::AssertionResult multiplies_right(Random& random, const MatmulCase& spec,
                                          const Configs& configs = all_configs()) {
  const MatmulOperands<T> operands(random, spec);
  const Values expected = operands.expected();
  for (const kdispatch::Config& config : configs) {
    operands.run(config);
    testing::AssertionResult result = holds(operands.c, expected, operands.tolerance());
    if (!result) return result << '\n' << spec << '\n' << config;
  }
  return testing::AssertionSuccess();
}

}  // namespace support
