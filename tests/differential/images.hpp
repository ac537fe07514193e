// Group norm and resizing.
#pragma once

#include <array>

#include "differential/rows.hpp"
#include "differential/slide.hpp"

namespace differential {

/// 256 roundings of |gamma| (1 + |z|) + |beta|, where z is the normalised x, whatever the mean.
inline Problem draw_group_norm(Draw& draw) {
  Random& random = draw.random;
  kd::GroupNormOptions options{random.between(1, 6), draw_epsilon(draw).epsilon};
  Index size = draw.extent(20);
  kd::HeightWidth image{draw.extent(12), draw.extent(40)};
  if (random.one_in(4)) options.groups = random.between(1, 70), size = 1;
  if (random.one_in(12))
    options.groups = random.between(1, 2), size = 2,
    image = {random.between(1, 3), random.between(3000, 9000)};
  if (random.one_in(20)) size = 2100 / options.groups + 1, image = {1, random.between(1, 9)};
  const Extents<4> extents{random.between(1, 3), options.groups * size, image.height, image.width};
  const auto x = draw.image("x", extents);
  const auto y = random.one_in(3) ? x : draw.image("y", extents);
  const auto gamma = draw.input<float, 1>("gamma", {extents[1]});
  const auto beta = draw.input<float, 1>("beta", {extents[1]});
  const double offset = random.among({0.0, 0.0, 1.5, 100.0, -1e6});
  const double extreme = draw.extreme_size<float>();
  const double factor = extreme != 1 ? extreme / (1 + std::abs(offset)) : 1;
  for_each_element(x, [&](float& value) { value = static_cast<float>((value + offset) * factor); });
  draw.season(x);
  draw.activation(options);
  draw.note("groups", options.groups);
  draw.note("offset", offset);

  const Index pixels = image.height * image.width;
  Values sums = values_of(x);
  if (!x.empty())
    sums = reference::normalised(sums, Values(size * pixels, 1), options.epsilon, true);
  Values bound(sums.size());
  for (Index i = 0; i < std::ssize(sums); ++i) {
    const Index channel = i / pixels % extents[1];
    bound[i] =
        rounding(256, std::abs(gamma(channel)) * (1 + std::abs(sums[i])) + std::abs(beta(channel)));
    sums[i] = sums[i] * gamma(channel) + beta(channel);
  }
  draw.expect_activated(y, sums, bound, options);
  return draw.finish("group_norm",
                     [=](const auto& on) { kd::group_norm(on, x, gamma, beta, y, options); });
}

struct Neighbour {
  Index at;
  double weight;
};

inline std::array<Neighbour, 2> neighbours_of(Index at, Index inputs, Index outputs,
                                              const kd::ResizeOptions& options) {
  if (options.mode == kd::Interpolation::Nearest) return {{{at * inputs / outputs, 1}}};
  double place = (at + 0.5) * inputs / outputs - 0.5;
  if (options.align_corners) place = outputs > 1 ? 1.0 * at * (inputs - 1) / (outputs - 1) : 0;
  place = std::clamp<double>(place, 0, inputs - 1);
  const auto first = static_cast<Index>(place);
  return {{{first, first + 1 - place}, {first + 1, place - first}}};
}

/// Nearest is exact. Bilinear is within 4 roundings of the largest of the inputs that it blends.
inline Problem draw_resize(Draw& draw) {
  Random& random = draw.random;
  const bool is_long = random.one_in(10);
  const Index channels = is_long || random.one_in(2) ? random.between(1, 4)
                                                     : draw.extent(random.one_in(20) ? 2100 : 70);
  const Index most = channels > 70 ? 3 : channels > 4 ? 12 : 50;
  Extents<4> from{random.between(1, 2), channels, random.between(1, 9), random.between(1, most)};
  Extents<4> to{from[0], channels, draw.extent(12), draw.extent(most)};
  if (random.one_in(3)) to[2] = 2 * from[2], to[3] = 2 * from[3];
  if (is_long) {
    const Index axis = random.between(2, 3);
    from[5 - axis] = random.between(1, 2), to[5 - axis] = random.between(1, 2);
    from[axis] = random.between(1, 3000), to[axis] = random.between(1000, 3000);
  }
  const auto x = random.one_in(5) ? draw.input<float, 4>("x", from) : draw.image("x", from);
  const auto y = draw.image("y", to);
  const double size = draw.extreme_size<float>();
  for_each_element(x, [&](float& value) {
    value = static_cast<float>(size * (size > 1 && random.one_in(2) ? 1 : random.real()));
  });
  draw.season(x);
  kd::ResizeOptions options;
  if (!random.one_in(3)) options = {kd::Interpolation::Bilinear, random.one_in(2)};
  draw.note("mode", options.mode);
  draw.note("align_corners", options.align_corners);

  Values expected(y.size());
  Values bound(y.size());
  for (Index i = 0; i < y.size(); ++i) {
    const Extents<4> at = place_of(i, to);
    for (const Neighbour& row : neighbours_of(at[2], from[2], to[2], options)) {
      for (const Neighbour& col : neighbours_of(at[3], from[3], to[3], options)) {
        if (row.weight == 0 || col.weight == 0) continue;
        const double value = x(at[0], at[1], row.at, col.at);
        expected[i] += row.weight * col.weight * value;
        if (options.mode == kd::Interpolation::Bilinear)
          bound[i] = std::max(bound[i], rounding(4, std::abs(value)));
      }
    }
  }
  draw.expect(y, expected, bound);
  return draw.finish("resize2d", [=](const auto& on) { kd::resize2d(on, x, y, options); });
}

}  // namespace differential
