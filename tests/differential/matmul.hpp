#pragma once

#include <optional>

#include "differential/draw.hpp"

namespace differential {

/// The bound is k + 8 roundings of |alpha| |A| |B| + |beta C| + |bias|.
template <class T, class Sum = T>
Values matmul_bound(const kd::View<T, 3>& a, const kd::View<T, 3>& b, const kd::View<T, 3>& c,
                    const kd::MatmulOptions<T>& options) {
  const auto absolute = [](const auto& view) {
    Values values = values_of(view);
    for (double& value : values) value = std::abs(value);
    return values;
  };
  Values abs_a = absolute(a);
  Values abs_b = absolute(b);
  Values abs_c = absolute(c);
  const Values abs_bias = options.bias ? absolute(*options.bias) : Values(c.extent(2));
  Values bound = reference::matmul<double>(
      kd::view(abs_a, a.extents()), kd::view(abs_b, b.extents()), kd::view(abs_c, c.extents()),
      {.alpha = std::abs(options.alpha),
       .beta = std::abs(options.beta),
       .bias = kd::view(abs_bias, {c.extent(2)})});
  for (double& value : bound) value = rounding<Sum>(a.extent(2) + 8, value);
  return bound;
}

template <class T>
void add_fast_errors(Values& bound, const kd::View<T, 3>& a, const kd::View<T, 3>& b,
                     const kd::View<T, 3>& c, double alpha) {
  const auto [batch, m, n] = c.extents();
  const Index k = a.extent(2);
  const Values rows = norms_of(values_of(a), a.extent(0) * m, k);
  const Values columns = norms_of(values_of(b.transposed()), b.extent(0) * n, k);
  const Values sums = reference::matmul(a, b, c);
  for (Index i = 0; i < batch * m * n; ++i) {
    const double norms =
        rows[i / n % (a.extent(0) * m)] * columns[i / n / m % b.extent(0) * n + i % n];
    bound[i] += std::abs(alpha) * fast_error(norms, k, sums[i]);
  }
}

template <class T>
Problem draw_matmul(Draw& draw) {
  Random& random = draw.random;
  Extents<3> most{70, 70, 70};
  if (random.one_in(4)) most = {30, 30, 30}, most[random.between(0, 2)] = 1100;
  if (random.one_in(30)) most = {150, 300, 300};
  const bool pays_to_round = draw.is_fast() && random.one_in(5);
  const Index m = pays_to_round ? random.between(70, 130) : draw.extent(most[0]);
  const Index n = pays_to_round ? random.between(70, 150) : draw.extent(most[1]);
  const Index k = pays_to_round ? random.between(100, 600) : draw.extent(most[2]);
  const Index batch = random.one_in(4) ? random.between(2, 3) : 1;
  const bool packed = random.one_in(draw.is_fast() ? 2 : 4);
  const Index b_batch = packed || random.one_in(2) ? 1 : batch;
  const Index a_batch = b_batch > 1 && random.one_in(2) ? 1 : batch;

  const auto a = draw.input<T, 3>("a", {a_batch, m, k});
  const auto b = random.one_in(3) ? draw.input<T, 3>("b_transposed", {b_batch, n, k}).transposed()
                                  : draw.input<T, 3>("b", {b_batch, k, n});
  const auto c = draw.writable<T, 3>("c", {batch, m, n});
  draw.season(a);
  kd::MatmulOptions<T> options;
  if (random.one_in(2)) {
    options.alpha = random.among<T>({1, -2, T{1} / 3});
    options.beta = random.among<T>({0, 1, T{-2} / 3});
    if (random.one_in(2)) options.bias = draw.input<T, 1>("bias", {n});
    draw.activation(options);
  }
  if (options.beta == 0) fill(c, not_a_number);
  draw.note("alpha", options.alpha);
  draw.note("beta", options.beta);
  draw.note("packed", packed);
  const Values sums = reference::matmul(a, b, c, {options.alpha, options.beta, options.bias});
  Values bound = matmul_bound(a, b, c, options);
  if (draw.is_fast()) add_fast_errors(bound, a, b, c, options.alpha);
  draw.expect_activated(c, sums, std::move(bound), options);

  std::optional<kd::PackedWeights<T>> weights;
  if (packed)
    weights =
        kd::pack_weights(kd::RuntimeDispatcher{{.precision = draw.packing()}}, b.select(0, 0));
  return draw.finish(text("matmul f", 8 * sizeof(T)), [=](const auto& on) {
    if (weights) return kd::matmul(on, a, *weights, c, options);
    if (batch > 1) return kd::matmul(on, a, b, c, options);
    kd::matmul(on, a.select(0, 0), b.select(0, 0), c.select(0, 0), options);
  });
}

/// Either operand may broadcast along either batch axis.
inline Problem draw_matmul_of_rank_4(Draw& draw) {
  const Extents<2> batch{draw.extent(3), draw.extent(4)};
  const auto [m, n, k] = Extents<3>{draw.extent(40), draw.extent(40), draw.extent(40)};
  const auto operand = [&](const char* name, Index rows, Index cols) {
    const Extents<2> own = draw.broadcast(batch);
    return draw.input<float, 4>(name, {own[0], own[1], rows, cols});
  };
  const auto a = operand("a", m, k);
  const auto b = operand("b", k, n);
  const auto c = draw.writable<float, 4>("c", {batch[0], batch[1], m, n});
  draw.season(a);
  const kd::MatmulOptions<float> options{.beta = draw.random.among({0.0F, 1.0F})};
  Values sums;
  Values bound;
  for (Index i = 0; i < batch[0]; ++i) {
    const auto at = [&](const auto& view) { return view.select(0, i % view.extent(0)); };
    for (const double sum : reference::matmul(at(a), at(b), at(c), options)) sums.push_back(sum);
    for (const double most : matmul_bound(at(a), at(b), at(c), options)) bound.push_back(most);
  }
  draw.expect(c, sums, bound);
  std::optional<kd::PackedWeights<float>> weights;
  if (b.extent(0) == 1 && b.extent(1) == 1) weights = kd::pack_weights(b.select(0, 0).select(0, 0));
  return draw.finish("matmul of rank 4", [=](const auto& on) {
    weights ? kd::matmul(on, a, *weights, c, options) : kd::matmul(on, a, b, c, options);
  });
}

}  // namespace differential
