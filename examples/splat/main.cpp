// An op of the user's own: a Gaussian splat. A config forces it to its common form, while the
// matmul that projects its points stays native.
#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <numbers>
#include <string_view>
#include <vector>

namespace kd = kdispatch;

namespace {

using Points = kd::View<const float, 2>;  // a row is (x, y), in pixels
using Image = kd::View<float, 2>;

/// Sets each pixel to the sum of round Gaussians, one about each point.
struct Splat {
  static constexpr kd::OpKind kind = kd::user_op_kind(0);
  static constexpr std::string_view name = "splat";

  /// The definition: every point adds to every pixel.
  static void common(Points points, float sigma, Image image) {
    for (std::int64_t y = 0; y < image.extent(0); ++y) {
      for (std::int64_t x = 0; x < image.extent(1); ++x) {
        float sum = 0;
        for (std::int64_t i = 0; i < points.extent(0); ++i) sum += weight(points, i, x, y, sigma);
        image(y, x) = sum;
      }
    }
  }

  /// The fast form: rows in parallel, and a point adds only to the pixels that it visibly reaches.
  static void native(Points points, float sigma, Image image) {
    const float reach = 6 * sigma;
    const auto width = static_cast<float>(image.extent(1));
    const auto column = [&](float x) { return std::lround(std::clamp(x, 0.0F, width)); };
    const auto draw_row = [&](std::int64_t y) {
      for (std::int64_t x = 0; x < image.extent(1); ++x) image(y, x) = 0;
      for (std::int64_t i = 0; i < points.extent(0); ++i) {
        if (std::abs(points(i, 1) - static_cast<float>(y)) > reach) continue;
        const std::int64_t end = column(points(i, 0) + reach + 1);
        for (std::int64_t x = column(points(i, 0) - reach); x < end; ++x) {
          image(y, x) += weight(points, i, x, y, sigma);
        }
      }
    };
    kd::par_for(image.extent(0), 4, [&](std::size_t first, std::size_t count) {
      for (std::size_t y = first; y < first + count; ++y) draw_row(static_cast<std::int64_t>(y));
    });
  }

  static float weight(Points points, std::int64_t i, std::int64_t x, std::int64_t y, float sigma) {
    const float dx = points(i, 0) - static_cast<float>(x);
    const float dy = points(i, 1) - static_cast<float>(y);
    return std::exp(-(dx * dx + dy * dy) / (2 * sigma * sigma));
  }
};

constexpr int point_count = 256;
constexpr int height = 20;
constexpr int width = 64;

/// Points of a trefoil knot, as rows of (x, y, z).
std::vector<float> trefoil() {
  std::vector<float> points;
  for (int i = 0; i < point_count; ++i) {
    const float t = 2 * std::numbers::pi_v<float> * static_cast<float>(i) / point_count;
    points.insert(points.end(), {std::sin(t) + 2 * std::sin(2 * t),
                                 std::cos(t) - 2 * std::cos(2 * t), -std::sin(3 * t)});
  }
  return points;
}

std::vector<float> render(const kd::Config& config) {
  const kd::RuntimeDispatcher dispatcher{config};
  const std::vector<float> world = trefoil();
  const std::vector<float> camera{9, 0, 0, 3, 1, 0.5};
  const std::vector<float> centre{width / 2.0F, height / 2.0F + 1};
  std::vector<float> projected(std::size_t{point_count} * 2);
  std::vector<float> image(std::size_t{height} * width);

  const auto points = kd::view(projected, {point_count, 2});
  kd::matmul(dispatcher, kd::view(world, {point_count, 3}), kd::view(camera, {3, 2}), points,
             {.bias = kd::view(centre, {2})});
  kd::invoke<Splat>(dispatcher, points, 0.6F, kd::view(image, {height, width}));
  return image;
}

void print(const std::vector<float>& image) {
  constexpr std::string_view shades = " .:-=+*#@";
  const float brightest = *std::max_element(image.begin(), image.end());
  for (std::size_t i = 0; i < image.size(); ++i) {
    std::cout << shades[std::lround(image[i] / brightest * (shades.size() - 1))];
    if ((i + 1) % width == 0) std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** /*argv*/) try {
  if (argc > 1) {
    std::cerr << "usage: ./run example splat\n";
    return 2;
  }

  constexpr kd::Config forced{.dispatch = {.force_common_kinds = {Splat::kind}}};
  constexpr kd::MatmulProblem projection{.m = point_count, .n = 2, .k = 3};
  static_assert(kd::plan<Splat>(forced).path == kd::Path::Common);
  static_assert(kd::plan<Splat>(kd::Config{}).path != kd::Path::Common);
  static_assert(kd::plan(forced, projection, kd::Machine{}).path != kd::Path::Common);

  const std::vector<float> common = render(forced);
  const std::vector<float> native = render(kd::Config{});
  const bool agree = std::equal(common.begin(), common.end(), native.begin(),
                                [](float a, float b) { return std::abs(a - b) < 1e-4F; });

  print(common);
  std::cout << "splat:  " << kd::plan<Splat>(forced) << '\n'
            << "matmul: " << kd::RuntimeDispatcher{forced}.plan(projection) << '\n'
            << "The native splat draws " << (agree ? "the same" : "a different") << " picture.\n";
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "splat: " << error.what() << '\n';
  return 1;
}
