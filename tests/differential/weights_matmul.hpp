// Matmuls by `Weights`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "differential/rounded.hpp"
#include "support/known_weights.hpp"

namespace differential {

enum class Activations : std::uint8_t {
  Unrounded,
  Rounded,  ///< under `quantize_activations`
  /// The same, on values that rounding leaves as they are, in runs of several sizes and of 0.
  OnTheGrid,
};

inline constexpr std::array all_activations{Activations::Unrounded, Activations::Rounded,
                                            Activations::OnTheGrid};

/// Whole multiples of a power of two that changes after each `run`, with a peak of 127 in each 16.
inline void put_on_the_grid(Random& random, const kd::View<float, 3>& a, Index run) {
  const Index k = a.extent(2);
  Index next = 0;
  Index peak = 0;
  float unit = 0;
  for_each_element(a, [&](float& element) {
    const Index at = next++ % k;
    if (at % run == 0) unit = random.one_in(12) ? 0 : random.among({0x1p-8F, 0x1p-7F, 0x1p-6F});
    if (at % 16 == 0) peak = random.between(at, std::min(at + 16, k) - 1);
    const Index code = at == peak ? random.among({-127, 127}) : random.between(-127, 127);
    element = unit * static_cast<float>(code);
  });
}

/// `run` is the longest of the weights that it will meet.
inline void draw_activations(Draw& draw, const kd::View<float, 3>& a, Activations kind, Index run) {
  draw.note("activations", static_cast<int>(kind));
  if (kind == Activations::OnTheGrid) put_on_the_grid(draw.random, a, run);
  draw.season(a, {not_a_number});
}

/// `m` rows times `b`: k + 8 roundings of |A| |B|, and what A's own error makes of |B|.
/// Under `Precision::Fast` A's errors are those of an earlier rounding, and mostly cancel too.
inline BoundedRows times(const BoundedRows& a, Index m, const KnownWeights& b, bool rounds_a,
                         CoarseRange range, bool fast) {
  const Index k = b.k();
  const Index n = b.n();
  BoundedRows product(m * n);
  std::map<Rounding, BoundedRows> forms_of_a;
  const Values column_norms = norms_of(b.table, n, k);
  for (Index j = 0; j < n; ++j) {
    const Rounding how = rounds_a ? b.roundings[j] : never_rounded;
    if (!forms_of_a.contains(how)) forms_of_a[how] = rounded(a, k, how, range);
    const double flushed = how == rounded_to_bfloat16 ? 2 * k * 0x1p-126 : 0;
    const double* const column = b.table.data() + j * k;
    for (Index i = 0; i < m; ++i) {
      const Bounded* const row = forms_of_a[how].data() + i * k;
      double sum = 0;
      double magnitude = 0;
      double inherited = 0;
      double squares = 0;
      double inherited_squares = 0;
      for (Index step = 0; step < k; ++step) {
        sum += row[step].value * column[step];
        magnitude += std::abs(row[step].value * column[step]);
        const double error = row[step].error * std::abs(column[step]);
        inherited += error;
        inherited_squares += error * error;
        squares += row[step].value * row[step].value;
      }
      if (fast) {
        inherited =
            std::sqrt(inherited_squares) + fast_error(std::sqrt(squares) * column_norms[j], k, sum);
      }
      product[i * n + j] = {sum, inherited + rounding(k + 8, magnitude + inherited) + flushed};
    }
  }
  return product;
}

/// Says what a matmul of `a` and `b` under `options` must make of `c`.
inline void expect_product(Draw& draw, const kd::View<float, 3>& a, const KnownWeights& b,
                           const kd::View<float, 3>& c, const kd::QuantizedMatmulOptions& options) {
  BoundedRows rows = for_either_range(b.is_coarse(), [&](CoarseRange range) {
    return times(exactly(values_of(a)), a.extent(0) * a.extent(1), b, options.quantize_activations,
                 range, draw.is_fast());
  });
  for (Bounded& element : rows) element = element * Bounded{options.alpha};
  add_old(rows, c, options.beta, b.k());
  add_bias(rows, options.bias, b.k());
  for (Bounded& element : rows)
    element = activated(element, options.activation, options.negative_slope);
  expect(draw, c, rows);
}

/// Of the operand `a`, whatever it holds, in any layout of C and with any epilogue.
inline Problem product_of(Draw& draw, const kd::View<float, 3>& a, const KnownWeights& b,
                          Activations kind) {
  Random& random = draw.random;
  const Index batch = a.extent(0);
  const auto c = draw.writable<float, 3>("c", {batch, a.extent(1), b.n()});
  kd::QuantizedMatmulOptions options{.quantize_activations = kind != Activations::Unrounded};
  if (random.one_in(2)) {
    options.alpha = random.among({1.0F, -2.0F, 1.0F / 3});
    options.beta = random.among({0.0F, 1.0F, -2.0F / 3});
    draw.activation(options);
    if (random.one_in(2)) options.bias = draw.input<float, 1>("bias", {b.n()});
  }
  if (options.beta == 0) fill(c, not_a_number);
  draw.note("b", b.name);
  draw.note("alpha", options.alpha);
  draw.note("beta", options.beta);

  expect_product(draw, a, b, c, options);
  return draw.finish(options.quantize_activations ? "matmul Weights by q8" : "matmul Weights",
                     [=, weights = b.weights](const auto& on) {
                       if (batch != 1) return kd::matmul(on, a, weights, c, options);
                       kd::matmul(on, a.select(0, 0), weights, c.select(0, 0), options);
                     });
}

inline Problem weights_matmul(Draw& draw, Index batch, Index m, const KnownWeights& b,
                              Activations kind) {
  const auto a = draw.input<float, 3>("a", {batch, m, b.k()});
  draw_activations(draw, a, kind, 32);
  return product_of(draw, a, b, kind);
}

/// Mostly whole blocks of 32 or 256, which most formats need.
inline Index draw_inputs(Draw& draw, Index most) {
  if (draw.random.one_in(8)) return draw.extent(70);
  const Index block = draw.random.among({32, 256});
  return block * draw.random.between(1, most / block);
}

inline Problem draw_weights_matmul(Draw& draw) {
  Random& random = draw.random;
  Extents<3> most{20, 40, 512};
  if (random.one_in(4))
    most = random.among<Extents<3>>({{140, 20, 256}, {4, 200, 256}, {4, 20, 2304}});
  const Index m = draw.extent(most[0]);
  const Index n = draw.extent(most[1]);
  const KnownWeights b =
      (draw.is_fast() ? weights_for_fast : any_weights)(random, draw_inputs(draw, most[2]), n);
  const Index batch = random.one_in(5) ? 2 : 1;
  if (draw.is_fast()) return weights_matmul(draw, batch, m, b, Activations::Unrounded);
  return weights_matmul(draw, batch, m, b, random.among(all_activations));
}

}  // namespace differential
