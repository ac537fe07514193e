// Lays a convolution's weights out for the kernels.
#pragma once

#include <algorithm>
#include <array>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/base/image.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/weights/filter.hpp"

namespace kdispatch::detail {

/// Panels for each group, or with `channelwise`, [outputs, depth, groups].
struct FilterLayout {
  FilterShape filter;
  Index width;
  bool channelwise;

  Index panel() const { return (filter.depth() | 1) * width; }
  Index elements() const {
    const Index columns = channelwise ? filter.outputs : round_up(filter.outputs, width);
    return checked_count<3>({filter.groups, columns, filter.depth() | 1});
  }

  FilterMatrices matrices(const float* data) const {
    if (channelwise) return {{data, filter.groups, filter.depth() * filter.groups}, 1, 0};
    return {{data, width, 1}, ceil_div(filter.outputs, width) * panel(), panel()};
  }
};

inline FilterMatrices pack_filter(const View<const float, 4>& raw, const FilterLayout& layout,
                                  float* packed, const MatmulKernels<float>& kernels,
                                  Workers workers) {
  const FilterShape& filter = layout.filter;
  const FilterMatrices result = layout.matrices(packed);
  const Image<const float> from = image_of(raw);
  // A task copies one panel of one group, or one output of every group.
  const Index pieces = layout.channelwise ? filter.outputs : ceil_div(filter.outputs, layout.width);
  workers.for_each(
      raw.empty() ? 0 : pieces * (layout.channelwise ? 1 : filter.groups),
      [&](Index task, int /*worker*/) {
        const Index piece = task % pieces;
        const Index first =
            layout.channelwise ? piece : task / pieces * filter.outputs + piece * layout.width;
        const Index count = layout.channelwise
                                ? filter.groups
                                : std::min(layout.width, filter.outputs - piece * layout.width);
        const Index apart = layout.channelwise ? filter.outputs * from.image : from.image;
        float* to = packed + task * (layout.channelwise ? result.first.col : layout.panel());
        for (Index tap = 0; tap < filter.height * filter.width;
             ++tap, to += filter.inputs * result.first.row) {
          kernels.copy(
              {&from(first, tap / filter.width, tap % filter.width, 0), from.channel, apart},
              {to, result.first.row, 1}, filter.inputs, count);
        }
      });
  return result;
}

/// The Winograd form is one matrix of [36 * inputs, outputs], in panels.
inline FilterLayout winograd_layout(const FilterShape& filter, Index width) {
  return {{1, filter.outputs, filter.inputs, winograd_in, winograd_in}, width, false};
}

/// A filter's three taps as a polynomial, at each of Winograd's points.
inline std::array<double, winograd_in> at_winograd_points(double low, double middle, double high) {
  constexpr double a = winograd_near;
  constexpr double b = winograd_far;
  const auto at = [&](double point, double other) {
    return (low + point * (middle + point * high)) *
           (1 / (2 * point * point * (point * point - other * other)));
  };
  return {low * (1 / (a * a * b * b)), at(a, b), at(-a, b), at(b, a), at(-b, a), high};
}

inline void pack_winograd(const View<const float, 4>& raw, const FilterLayout& layout,
                          float* packed, Workers workers) {
  const Index inputs = layout.filter.inputs;
  workers.for_each(ceil_div(layout.filter.outputs, layout.width), [&](Index panel, int /*worker*/) {
    const Index first = panel * layout.width;
    for (Index input = 0; input < inputs; ++input) {
      for (Index output = first; output < std::min(first + layout.width, layout.filter.outputs);
           ++output) {
        std::array<std::array<double, winograd_in>, 3> rows{};
        for (Index row = 0; row < 3; ++row) {
          rows[row] = at_winograd_points(raw(output, input, row, 0), raw(output, input, row, 1),
                                         raw(output, input, row, 2));
        }
        float* const to = packed + panel * layout.panel() + input * layout.width + (output - first);
        for (Index j = 0; j < winograd_in; ++j) {
          const auto column = at_winograd_points(rows[0][j], rows[1][j], rows[2][j]);
          for (Index i = 0; i < winograd_in; ++i)
            to[(i * winograd_in + j) * inputs * layout.width] = static_cast<float>(column[i]);
        }
      }
    }
  });
}

template <class T>
PackedFilter pack_conv(const Context& call, const View<const T, 4>& weights,
                       const ConvOptions& options) {
  check_groups("pack_conv_weights", "output", weights.extent(0), options.groups);
  const Machine& machine = call.machine;
  const MatmulKernels<float>& kernels = matmul_kernels<T>(machine.isa);
  const Workers workers = call.workers(volume(weights.size()));

  PackedFilter packed{filter_shape(weights.extents(), options.groups)};
  const FilterShape& shape = packed.shape;
  const FilterLayout layout{shape, kernels.panel_width,
                            is_channelwise(weights.extent(0), options.groups, machine.isa)};
  Buffer<T> direct = allocate<T>(layout.elements());
  packed.direct = pack_filter(weights, layout, direct.get(), kernels, workers);
  packed.direct_memory = std::move(direct);

  const ConvProblem use{.in_channels = shape.inputs,
                        .out_channels = shape.outputs,
                        .filter = {shape.height, shape.width},
                        .stride = options.stride,
                        .dilation = options.dilation,
                        .groups = shape.groups};
  if (allows_winograd(call.config()) && suits_winograd(use)) {
    const FilterLayout transformed = winograd_layout(shape, kernels.panel_width);
    Buffer<T> winograd = allocate<T>(transformed.elements());
    pack_winograd(weights, transformed, winograd.get(), workers);
    packed.winograd = {winograd.get(), transformed.width, transformed.panel()};
    packed.winograd_memory = std::move(winograd);
  }
  return packed;
}

}  // namespace kdispatch::detail
