// Matmuls whose weights have 16 bits or fewer.
#pragma once

#include <cstdint>
#include <optional>

#include "differential/matmul.hpp"
#include "differential/weights_matmul.hpp"
#include "support/quantized.hpp"

namespace differential {

/// A narrow matmul's shape, its epilogue, and its operands as the real numbers that they stand for.
class NarrowDraw {
 public:
  NarrowDraw(Draw& draw, bool always_packed) : draw_(draw) {
    Random& random = draw.random;
    Extents<3> most{40, 70, 100};
    if (random.one_in(4)) most = {20, 20, 40}, most[random.between(0, 2)] = 1100;
    if (random.one_in(40)) most = {100, 200, 300};
    m = draw.extent(most[0]);
    n = draw.extent(most[1]);
    k = draw.extent(most[2]);
    batch = random.one_in(4) ? random.between(2, 3) : 1;
    packed = always_packed || random.one_in(2);
    b_batch = packed || random.one_in(2) ? 1 : batch;
    a_batch = b_batch > 1 && random.one_in(2) ? 1 : batch;
    draw.note("packed", packed);
  }

  template <class T>
  kd::View<T, 3> draw_b() {
    if (draw_.random.one_in(2)) return draw_.input<T, 3>("b", {b_batch, k, n});
    return draw_.input<T, 3>("b_transposed", {b_batch, n, k}).transposed();
  }

  template <class Options>
  Options draw_options() {
    Random& random = draw_.random;
    Options options;
    if (random.one_in(2)) return options;
    real_.alpha = options.alpha = random.among({1.0F, -2.0F, 1.0F / 3});
    real_.beta = options.beta = random.among({0.0F, 1.0F, -2.0F / 3});
    draw_.activation(options);
    activation_ = {options.activation, options.negative_slope};
    if (random.one_in(2)) {
      options.bias = draw_.input<float, 1>("bias", {n});
      bias_ = values_of(*options.bias);
      real_.bias = kd::view(bias_, {n});
    }
    draw_.note("alpha", options.alpha);
    draw_.note("beta", options.beta);
    return options;
  }

  template <class T>
  kd::View<T, 3> draw_c() {
    const auto c = draw_.writable<T, 3>("c", {batch, m, n});
    if constexpr (std::same_as<T, float>) {
      if (real_.beta == 0) fill(c, not_a_number);
    }
    return c;
  }

  /// Also says that C must become the product of these.
  template <class T>
  kd::View<T, 3> draw_c(Values a, Values b) {
    const auto c = draw_c<T>();
    Values old = values_of(c);
    const auto real_a = kd::view(a, {a_batch, m, k});
    const auto real_b = kd::view(b, {b_batch, k, n});
    const auto real_c = kd::view(old, {batch, m, n});
    Values bound(old.size());
    if constexpr (std::same_as<T, float>) {
      bound = matmul_bound<double, float>(real_a, real_b, real_c, real_);
    }
    for (double& value : bound) value += may_flush ? 3 * k * std::abs(real_.alpha) * 0x1p-126 : 0;
    draw_.expect_activated(c, reference::matmul(real_a, real_b, real_c, real_), bound, activation_);
    return c;
  }

  /// `options` is empty, or one struct.
  template <class A, class B, class C, class... Options>
  Problem finish(std::string name, kd::View<A, 3> a, kd::View<B, 3> b, kd::View<C, 3> c,
                 const Options&... options) {
    std::optional<kd::PackedWeights<B>> weights;
    if (packed) weights = kd::pack_weights(kd::RuntimeDispatcher{}, b.select(0, 0));
    return draw_.finish(std::move(name), [=](const auto& on) {
      if (weights) return kd::matmul(on, a, *weights, c, options...);
      kd::matmul(on, a, b, c, options...);
    });
  }

  Index m, n, k;
  Index batch, a_batch, b_batch;
  bool packed;
  bool may_flush = false;  ///< whether denormal elements of A, products and sums may count as 0

 private:
  Draw& draw_;
  Values bias_;
  kd::MatmulOptions<double> real_;  ///< all but the activation
  struct {
    kd::Activation activation = kd::Activation::None;
    double negative_slope = 0;
  } activation_;
};

template <class A, class B>
Problem draw_half_matmul(Draw& draw) {
  NarrowDraw narrow(draw, false);
  const auto a = draw.input<A, 3>("a", {narrow.a_batch, narrow.m, narrow.k});
  const auto b = narrow.draw_b<B>();
  draw.season(a);
  auto options = narrow.draw_options<kd::MatmulOptions<float>>();
  options.quantize_activations = draw.random.one_in(3);
  draw.note("quantize_activations", options.quantize_activations);
  Values real_a = values_of(a);
  if (std::same_as<B, kd::bfloat16> && (std::same_as<A, B> || options.quantize_activations)) {
    for (double& value : real_a)
      value = static_cast<float>(kd::bfloat16(static_cast<float>(value)));
    narrow.may_flush = true;
  }
  const auto c = narrow.draw_c<float>(real_a, values_of(b));
  return narrow.finish(text("matmul ", kd::detail::element_type_of<B>), a, b, c, options);
}

inline Problem draw_any_half_matmul(Draw& draw) {
  switch (draw.random.between(0, 3)) {
    case 0: return draw_half_matmul<float, kd::bfloat16>(draw);
    case 1: return draw_half_matmul<kd::bfloat16, kd::bfloat16>(draw);
    case 2: return draw_half_matmul<float, kd::float16>(draw);
    default: return draw_half_matmul<kd::float16, kd::float16>(draw);
  }
}

template <class A>
Problem draw_integer_matmul(Draw& draw) {
  constexpr Index low = std::is_signed_v<A> ? -128 : 0;
  Random& random = draw.random;
  NarrowDraw narrow(draw, false);
  const auto a = draw.input<A, 3>("a", {narrow.a_batch, narrow.m, narrow.k});
  const auto b = narrow.draw_b<std::int8_t>();
  const int narrowing = random.one_in(3) ? 2 : 1;  // 7 bits have a kernel of their own
  fill_between(random, a, low / narrowing, (low + 255) / narrowing);
  fill_between(random, b, -128, 127);
  Values real_a = values_of(a);
  Values real_b = values_of(b);
  const bool exact = random.one_in(2);
  auto options =
      exact ? kd::IntegerMatmulOptions{} : narrow.draw_options<kd::IntegerMatmulOptions>();
  if (random.one_in(2)) options.a_zero_point = static_cast<int>(random.between(low, low + 255));
  draw.note("a_zero_point", options.a_zero_point);
  if (!exact && random.one_in(2)) options.scales = draw.input<float, 1>("scales", {narrow.n});
  if (random.one_in(2)) {
    const auto zero_points = draw.input<std::int8_t, 1>("b_zero_points", {narrow.n});
    fill_between(random, zero_points, -128, 127);
    options.b_zero_points = zero_points;
  }
  for (double& value : real_a) value -= options.a_zero_point;
  for (Index at = 0; at < std::ssize(real_b); ++at) {
    if (options.b_zero_points) real_b[at] -= (*options.b_zero_points)(at % narrow.n);
    if (options.scales) real_b[at] *= (*options.scales)(at % narrow.n);
  }
  if (exact) {
    return narrow.finish("matmul i8 to i32", a, b, narrow.draw_c<std::int32_t>(real_a, real_b),
                         kd::ZeroPointOptions{options.a_zero_point, options.b_zero_points});
  }
  return narrow.finish("matmul i8 to f32", a, b, narrow.draw_c<float>(real_a, real_b), options);
}

inline Problem draw_any_integer_matmul(Draw& draw) {
  return draw.random.one_in(2) ? draw_integer_matmul<std::uint8_t>(draw)
                               : draw_integer_matmul<std::int8_t>(draw);
}

inline Problem draw_quantized_matmul(Draw& draw) {
  Random& random = draw.random;
  NarrowDraw narrow(draw, true);
  const kd::QuantizeOptions format = random_quantize_options(random);
  const bool has_zero_points = random.one_in(2);
  const auto scales = static_cast<Scales>(random.between(0, 2));
  const Imported<std::int8_t> b(random, narrow.k, narrow.n, format, scales, has_zero_points);
  const auto a = draw.input<float, 3>("a", {narrow.batch, narrow.m, narrow.k});
  draw.season(a, {not_a_number});
  auto options = narrow.draw_options<kd::QuantizedMatmulOptions>();
  options.quantize_activations = random.one_in(2);
  draw.note("block", format.block);
  draw.note("coarse_activations", format.coarse_activations);
  draw.note("zero_points", has_zero_points);

  const auto c = narrow.draw_c<float>();
  expect_product(draw, a, known(b.weights, b.values, format), c, options);
  return draw.finish(
      text("matmul q", format.bits, options.quantize_activations ? " by q8" : ""),
      [=, weights = b.weights](const auto& on) { kd::matmul(on, a, weights, c, options); });
}

}  // namespace differential
