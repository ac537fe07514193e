// Draws the operands of one problem, and describes them as it goes.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "differential/problem.hpp"
#include "support/activation_error.hpp"
#include "support/pages.hpp"
#include "support/reference.hpp"
#include "support/tensor.hpp"

namespace differential {

namespace kd = kdispatch;
using namespace support;

template <class T>
inline constexpr double eps = std::numeric_limits<T>::epsilon();

/// The error of `steps` roundings, on terms whose absolute values add up to `magnitude`.
template <class T = float>
double rounding(double steps, double magnitude) {
  return steps * (eps<T> * magnitude + std::numeric_limits<T>::denorm_min());
}

/// What `Precision::Fast` may add to the error of a sum of `k` products. The promise is 2^-9 of
/// `norms`, the product of the Euclidean norms of the two operands. On random operands the errors
/// mostly cancel, as the terms do, so this allows only 2^-9 of the size that such sums have. That
/// is still ten standard deviations, and neither a zero nor a dropped block can pass.
inline double fast_error(double norms, Index k, double sum) {
  if (k == 0 || !std::isfinite(norms)) return 0;
  return 0x1p-9 * std::min(norms, norms / std::sqrt(static_cast<double>(k)) + std::abs(sum));
}

/// The Euclidean norm of each `length` values.
inline Values norms_of(const Values& values, Index count, Index length) {
  Values norms(count);
  for (Index i = 0; i < count * length; ++i) norms[i / length] += values[i] * values[i];
  for (double& norm : norms) norm = std::sqrt(norm);
  return norms;
}

/// The values of a view that broadcasts to `extents`.
template <class T, std::size_t Rank>
Values stretched(const kd::View<T, Rank>& view, const Extents<Rank>& extents) {
  Extents<Rank> strides = view.strides();
  for (std::size_t axis = 0; axis < Rank; ++axis)
    strides[axis] *= view.extents()[axis] == 1 ? 0 : 1;
  return values_of(kd::View<T, Rank>(view.data(), extents, strides));
}

/// Of the finite values.
inline double largest_magnitude(const Values& values) {
  double largest = 0;
  for (const double x : values) largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
  return largest;
}

/// Half the distance between the two numbers of a 16-bit type that lie around `x`.
template <class Half>
double half_step(double x) {
  constexpr bool is_bfloat = std::same_as<Half, kd::bfloat16>;
  constexpr int digits = is_bfloat ? 8 : 11;
  constexpr double least_normal = is_bfloat ? 0x1p-126 : 0x1p-14;
  if (!std::isfinite(x)) return 0;
  return std::ldexp(1.0, std::ilogb(std::max(std::abs(x), least_normal)) - digits);
}

class Draw {
 public:
  Draw(Random& source, Flavour wanted) : random(source), flavour(wanted) {
    problem_.may_raise_flags = flavour == Flavour::NonFinite;
  }

  /// Mostly small, and often next to a multiple of a vector or a tile.
  Index extent(Index most) {
    if (random.one_in(60)) return 0;
    if (random.one_in(2)) return random.between(1, std::min<Index>(most, 20));
    if (random.one_in(2)) return random.between(1, most);
    return std::min(most, random.among({4, 6, 8, 16, 32, 64, 128, 256}) + random.between(-1, 1));
  }

  template <std::size_t Rank>
  Extents<Rank> broadcast(Extents<Rank> extents) {
    for (Index& extent : extents) extent = random.one_in(3) ? 1 : extent;
    return extents;
  }

  template <class Options>
  void activation(Options& options, kd::Activation usual = kd::Activation::None) {
    options.activation = random.one_in(2) ? usual : random.among(activations);
    options.negative_slope = random.among({0.01F, 0.25F, -1.0F});
    note("activation", options.activation);
    note("negative_slope", options.negative_slope);
  }

  /// Values in [-1, 1).
  template <class T, std::size_t Rank>
  kd::View<T, Rank> input(const char* name, const Extents<Rank>& extents) {
    return operand<T>(name, extents, storage(input_storages));
  }

  /// No two of its elements coincide, so it may be written.
  template <class T, std::size_t Rank>
  kd::View<T, Rank> writable(const char* name, const Extents<Rank>& extents) {
    return operand<T>(name, extents, storage(output_storages));
  }

  /// An image with its channels last, as the fastest loops want it, or in any layout.
  kd::View<float, 4> image(const char* name, const Extents<4>& extents) {
    if (random.one_in(2)) return writable<float>(name, extents);
    const auto [batch, channels, height, width] = extents;
    note("channels_last", name);
    return operand<float, 4>(name, {batch, height, width, channels}, Storage::Dense)
        .permuted({0, 3, 1, 2});
  }

  /// Gives the first input the values that the flavour asks for.
  template <class T, std::size_t Rank>
  void season(const kd::View<T, Rank>& x,
              std::initializer_list<double> non_finite = {not_a_number, infinity, -infinity}) {
    const Index rarity = std::max<Index>(x.size() / 3, 2);
    for_each_element(x, [&](T& element) {
      if (flavour == Flavour::Denormal) {
        element = static_cast<T>(random.real() * std::numeric_limits<T>::min());
      } else if (flavour == Flavour::NonFinite && random.one_in(rarity)) {
        element = static_cast<T>(random.among(non_finite));
      }
    });
  }

  /// For the extreme flavour, a factor that takes values up to 1 towards an end of T's range.
  template <class T>
  double extreme_size() {
    if (flavour != Flavour::Extreme) return 1;
    const double most = std::numeric_limits<T>::max();
    const double size = std::pow(most, random.among({1.0, 0.9, 0.52, 0.48, -0.48, -0.65, -1.1}));
    note("size", size);
    return size;
  }

  /// For an op whose first pass may overflow.
  void allow_flags() { problem_.may_raise_flags = true; }

  /// The call must turn what `y` holds now into `expected`.
  template <class T, std::size_t Rank>
  void expect(const kd::View<T, Rank>& y, Values expected, Values bound) {
    problem_.outputs.push_back({[y] { return values_of(y); },
                                [y, before = values_of(y)] { assign(y, before); },
                                std::move(expected), std::move(bound)});
  }

  /// The same for `sums`, each within its `bound`, under the options' activation.
  template <class T, std::size_t Rank, class Options>
  void expect_activated(const kd::View<T, Rank>& y, const Values& sums, Values bound,
                        const Options& options) {
    for (std::size_t i = 0; i < bound.size(); ++i)
      bound[i] = activation_error<T>(options.activation, options.negative_slope, sums[i], bound[i]);
    expect(y, reference::activate(sums, options.activation, options.negative_slope),
           std::move(bound));
    allow_nan_for_infinities(sums);
  }

  /// `sums` are those behind the last output.
  void allow_nan_for_infinities(const Values& sums) {
    if (!is_fast()) return;
    for (const double sum : sums) problem_.outputs.back().may_be_nan.push_back(std::isinf(sum));
  }

  bool is_fast() const { return precision == kd::Precision::Fast; }

  /// A `Fast` call takes weights that were packed under either precision.
  kd::Precision packing() {
    const auto chosen = is_fast() && !random.one_in(4) ? precision : kd::Precision::Full;
    note("packing", chosen);
    return chosen;
  }

  template <class Value>
  void note(const char* name, const Value& value) {
    problem_.description += text(' ', name, '=', value);
  }

  template <class Call>
  Problem finish(std::string name, const Call& call) {
    problem_.name = std::move(name);
    problem_.call_on = call;
    return std::move(problem_);
  }

  Random& random;
  Flavour flavour;
  kd::Precision precision = kd::Precision::Full;

 private:
  template <class Storages>
  Storage storage(const Storages& choices) {
    return random.one_in(2) ? random.among(choices) : Storage::Dense;
  }

  template <class T, std::size_t Rank>
  kd::View<T, Rank> operand(const char* name, const Extents<Rank>& extents, Storage layout) {
    const auto tensor = std::make_shared<Tensor<T, Rank>>(random, extents, layout);
    problem_.gaps_untouched.emplace_back([tensor] { return tensor->gaps_untouched(); });
    const auto view = flavour == Flavour::Far ? spread_out(tensor->view()) : tensor->view();
    problem_.description += text(' ', name, '[');
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      problem_.description += text(axis > 0 ? " " : "", extents[axis], ':', view.strides()[axis]);
    }
    problem_.description += ']';
    return view;
  }

  /// A copy with one axis stretched over 2^32 elements. Only the pages in use take memory.
  template <class T, std::size_t Rank>
  kd::View<T, Rank> spread_out(const kd::View<T, Rank>& near) {
    if (near.size() < 2) return near;
    Index axis = random.between(0, Rank - 1);
    while (near.extent(axis) < 2) axis = (axis + 1) % Index{Rank};
    Extents<Rank> strides = near.strides();
    strides[axis] = ((Index{1} << 32) / (near.extent(axis) - 1) + 1) * random.among({1, 1, 1, -1});

    Index span = 1;
    Index first = 0;
    for (std::size_t i = 0; i < Rank; ++i) {
      span += std::abs(strides[i]) * (near.extents()[i] - 1);
      first -= std::min<Index>(strides[i], 0) * (near.extents()[i] - 1);
    }
    const std::size_t bytes = span * sizeof(T);
    void* const start = map_pages(bytes);
    const std::shared_ptr<void> mapping(start, [bytes](void* at) { unmap_pages(at, bytes); });
    problem_.mappings.push_back(mapping);
    const kd::View<T, Rank> far(static_cast<T*>(start) + first, near.extents(), strides);
    assign(far, values_of(near));
    return far;
  }

  Problem problem_;
};

}  // namespace differential
