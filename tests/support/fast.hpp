// Operands, measures of error and kernels for the tests of `Precision::Fast`.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <numbers>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"

namespace support {

inline constexpr kdispatch::Config fast_config = under_fast({});
/// Under it, a matmul of any shape rounds, on every instruction set.
inline constexpr kdispatch::Config always_rounding = under_fast({.reproducible = true});

/// A relative error above this comes from 16-bit codes, and not from floats.
inline constexpr double beyond_floats = 1e-5;

inline bool has_fast_instructions() {
  const kdispatch::Isa isa = kdispatch::Machine::detect().isa;
  return isa == kdispatch::Isa::Avx2 || isa == kdispatch::Isa::Avx512;
}

inline Configs under_fast_all(Configs configs) {
  for (kdispatch::Config& config : configs) config = under_fast(config);
  return configs;
}

template <std::size_t Rank>
Tensor<float, Rank> gaussian(Random& random, const Extents<Rank>& extents,
                             Storage storage = Storage::Dense) {
  Tensor<float, Rank> tensor(random, extents, storage, Fill::Poison);
  for_each_element(tensor.view(), [&](float& x) {
    const double radius = std::sqrt(-2 * std::log((1 - random.real()) / 2));
    x = static_cast<float>(radius * std::cos(std::numbers::pi * random.real()));
  });
  return tensor;
}

template <std::size_t Rank>
void scale_by(const kdispatch::View<float, Rank>& view, double factor) {
  for_each_element(view, [=](float& x) { x = static_cast<float>(x * factor); });
}

/// The norm of the error over that of `expected`, in the worst of the rows of `length` values. By
/// default all values are one row. It is infinite if any value is not finite.
inline double relative_error(const Values& found, const Values& expected, Index length = 0) {
  if (length == 0) length = std::ssize(expected);
  double worst = 0;
  for (Index first = 0; first < std::ssize(expected); first += length) {
    double errors = 0;
    double squares = 0;
    for (Index i = first; i < first + length; ++i) {
      errors += (found.at(i) - expected[i]) * (found.at(i) - expected[i]);
      squares += expected[i] * expected[i];
    }
    if (!std::isfinite(errors)) return INFINITY;
    if (errors > 0) worst = std::max(worst, std::sqrt(errors / squares));
  }
  return worst;
}

/// Calls `body` once for each 16-bit tile that this CPU can run, as if it were a CPU that picks it.
inline void for_each_q16_tile(const std::function<void()>& body) {
  struct Disguise {
    kdispatch::Machine& machine =
        const_cast<kdispatch::Machine&>(kdispatch::detail::this_process().machine);
    const kdispatch::Machine real = machine;
    ~Disguise() { machine = real; }
  } disguise;
  std::vector<int> rows;
  for (const kdispatch::CpuFeatures features : {disguise.real.features, kdispatch::CpuFeatures{}}) {
    for (const char* const cpu : {"zen5", "generic"}) {
      disguise.machine.features = features;
      disguise.machine.cpu = kdispatch::Cpu(cpu);
      const auto kernel = kdispatch::RuntimeDispatcher{always_rounding}
                              .plan(kdispatch::MatmulProblem{64, 64, 64})
                              .schedule.kernel;
      if (std::count(rows.begin(), rows.end(), kernel.row) > 0) continue;
      rows.push_back(kernel.row);
      SCOPED_TRACE(printed(kernel));
      body();
    }
  }
  EXPECT_EQ(rows.size(), has_fast_instructions() && disguise.real.features.byte_dot ? 3U : 1U);
}

/// Whether `call` is refused for using weights that were packed under `Fast`, with the remedy.
inline testing::AssertionResult refuses_fast_weights(const std::function<void()>& call,
                                                     std::string_view op) {
  return refuses(call, {op, "Precision::Fast", "Precision::Full", "pack"});
}

}  // namespace support
