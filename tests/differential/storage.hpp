// The ops that only move numbers from one form to another.
#pragma once

#include <cstdint>
#include <kdispatch/kdispatch.hpp>

#include "differential/draw.hpp"
#include "support/known_weights.hpp"
#include "support/quantized.hpp"

namespace differential {

/// To nearest, and so exact into float.
template <class From, class To>
Problem draw_convert(Draw& draw) {
  const Extents<3> extents{draw.random.between(1, 3), draw.extent(20), draw.extent(140)};
  const auto from = draw.input<From>("from", extents);
  const auto to = draw.writable<To>("to", extents);
  const double amplitude = draw.random.among({1e-5, 1.0, 6e4});
  for_each_element(from, [&](From& x) { x = static_cast<From>(amplitude * draw.random.real()); });
  draw.note("amplitude", amplitude);
  draw.season(from);
  const Values expected = values_of(from);
  Values bound(expected.size());
  if constexpr (!std::same_as<To, float>) {
    std::transform(expected.begin(), expected.end(), bound.begin(), half_step<To>);
  }
  draw.expect(to, expected, bound);
  using kd::detail::element_type_of;
  return draw.finish(text("convert ", element_type_of<From>, " to ", element_type_of<To>),
                     [=](const auto& on) { kd::convert(on, from, to); });
}

inline Problem draw_any_convert(Draw& draw) {
  switch (draw.random.between(0, 3)) {
    case 0: return draw_convert<float, kd::bfloat16>(draw);
    case 1: return draw_convert<kd::bfloat16, float>(draw);
    case 2: return draw_convert<float, kd::float16>(draw);
    default: return draw_convert<kd::float16, float>(draw);
  }
}

template <class T>
Problem draw_copy(Draw& draw) {
  const Extents<3> extents{draw.random.between(1, 3), draw.extent(70), draw.extent(140)};
  const auto from = draw.input<T>("from", extents);
  const auto to = draw.writable<T>("to", extents);
  draw.season(from);
  draw.expect(to, values_of(from), Values(to.size()));
  return draw.finish("copy", [=](const auto& on) { kd::copy(on, from, to); });
}

inline Problem draw_any_copy(Draw& draw) {
  return draw.random.one_in(3) ? draw_copy<double>(draw) : draw_copy<float>(draw);
}

/// Exact. `b` holds the [k, n] values of `weights`.
template <class Out, class Weights>
Problem draw_gather_from(Draw& draw, const Weights& weights, const Values& b) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  const auto indices = draw.input<std::int32_t, 1>("indices", {draw.extent(20)});
  const auto out = draw.writable<Out, 2>("out", {indices.size(), k});
  fill_between(draw.random, indices, 0, n - 1);
  Values expected;
  for_each_element(indices, [&](Index col) {
    for (Index row = 0; row < k; ++row) expected.push_back(b[row * n + col]);
  });
  draw.expect(out, expected, Values(expected.size()));
  return draw.finish("gather_rows",
                     [=](const auto& on) { kd::gather_rows(on, weights, indices, out); });
}

template <class T, class Out>
Problem draw_packed_gather(Draw& draw, Index k, Index n) {
  draw.note("type", kd::detail::element_type_of<T>);
  const auto table = draw.input<T, 2>("table", {n, k});
  if constexpr (std::is_integral_v<T>) {
    fill_between(draw.random, table, -128, 127);
  } else {
    draw.season(table);
  }
  const auto b = table.transposed();
  return draw_gather_from<Out>(draw, kd::pack_weights(b), values_of(b));
}

template <class T, class Out>
Problem draw_view_gather(Draw& draw, Index k, Index n) {
  const auto table = draw.input<T, 2>("table", {n, k});
  draw.season(table);
  const auto indices = draw.input<std::int64_t, 1>("indices", {draw.extent(20)});
  const auto out = draw.writable<Out, 2>("out", {indices.size(), k});
  fill_between(draw.random, indices, 0, n - 1);
  Values expected;
  for_each_element(indices, [&](Index row) {
    for (const double value : values_of(table.select(0, row))) expected.push_back(value);
  });
  draw.expect(out, expected, Values(expected.size()));
  return draw.finish("gather_rows",
                     [=](const auto& on) { kd::gather_rows(on, table, indices, out); });
}

inline Problem draw_any_gather(Draw& draw) {
  Random& random = draw.random;
  const Index k = draw.extent(140);
  const Index n = std::max<Index>(draw.extent(70), 1);
  if (random.one_in(2)) {
    const KnownWeights b = any_weights(random, random.among<Index>({k, 96, 256, 512}), n);
    draw.note("weights", b.name);
    return draw_gather_from<float>(draw, b.weights, b.matrix());
  }
  switch (random.between(0, 6)) {
    case 0: return draw_packed_gather<float, float>(draw, k, n);
    case 1: return draw_packed_gather<kd::bfloat16, float>(draw, k, n);
    case 2: return draw_packed_gather<std::int8_t, std::int8_t>(draw, k, n);
    case 3: return draw_view_gather<float, float>(draw, k, n);
    case 4: return draw_view_gather<kd::float16, float>(draw, k, n);
    default: break;
  }
  const kd::QuantizeOptions format = random_quantize_options(random);
  const auto scales = static_cast<Scales>(random.between(0, 2));
  const Imported<std::int8_t> b(random, k, n, format, scales, random.one_in(2));
  draw.note("bits", format.bits);
  draw.note("block", format.block);
  return draw_gather_from<float>(draw, b.weights, b.values);
}

}  // namespace differential
