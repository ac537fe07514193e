// Packs a convolution's weights for the kernels, so that a call does not have to. Every filter gets
// the direct form, which is laid out in panels like B of a matmul. A 3x3 filter that suits
// Winograd's F(4x4, 3x3) also gets the Winograd form, in which its 9 taps are transformed to 36
// points.
#pragma once

#include <algorithm>
#include <array>

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/weights/filter.hpp"
#include "kdispatch/detail/weights/q16_filter.hpp"
#include "kdispatch/detail/weights/winograd_gains.hpp"
#include "kdispatch/types/conv_options.hpp"

namespace kdispatch::detail {

/// The layout of a packed filter: panels of `width` outputs for each group. With `channelwise`, it
/// is instead one array of [outputs, depth, groups], for kernels that vectorise over the groups.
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

inline FilterMatrices pack_filter(const RawFilter& raw, const FilterLayout& layout, float* packed,
                                  const MatmulKernels<float>& kernels, Workers workers) {
  const FilterShape& filter = layout.filter;
  const FilterMatrices result = layout.matrices(packed);
  // A task copies one panel of one group, or one output of every group.
  const Index pieces = layout.channelwise ? filter.outputs : ceil_div(filter.outputs, layout.width);
  workers.for_each(
      filter.depth() == 0 ? 0 : pieces * (layout.channelwise ? 1 : filter.groups),
      [&](Index task, int /*worker*/) {
        const Index piece = task % pieces;
        const Image<const float> from =
            layout.channelwise ? raw.from(0, piece) : raw.from(task / pieces, piece * layout.width);
        const Index count = layout.channelwise
                                ? filter.groups
                                : std::min(layout.width, filter.outputs - piece * layout.width);
        const Index apart = layout.channelwise ? raw.group : from.image;
        float* to = packed + task * (layout.channelwise ? result.first.col : layout.panel());
        for (Index tap = 0; tap < filter.height * filter.width;
             ++tap, to += filter.inputs * result.first.row) {
          kernels.copy({&from(0, tap / filter.width, tap % filter.width, 0), from.channel, apart},
                       {to, result.first.row, 1}, filter.inputs, count);
        }
      });
  return result;
}

/// The Winograd form is one matrix of [36 * inputs, outputs], in panels.
inline FilterLayout winograd_layout(const FilterShape& filter, Index width) {
  return {{1, filter.outputs, filter.inputs, winograd_in, winograd_in}, width, false};
}

/// One value for each of a few outputs. Loops over these are short and fixed, and so vectorise.
using PerOutput = std::array<double, 4>;

/// Treats three taps as the coefficients of a polynomial, and evaluates it at Winograd's six
/// points. This is the product with the matrix G of docs/weight-format.md.
inline std::array<PerOutput, winograd_in> at_winograd_points(const PerOutput& low,
                                                             const PerOutput& middle,
                                                             const PerOutput& high) {
  constexpr double a = winograd_near;
  constexpr double b = winograd_far;
  std::array<PerOutput, winograd_in> points;  // NOLINT(*-member-init): filled next
  for (std::size_t i = 0; i < low.size(); ++i) {
    const auto at = [&](double point, double other) {
      return (low[i] + point * (middle[i] + point * high[i])) *
             (1 / (2 * point * point * (point * point - other * other)));
    };
    points[0][i] = low[i] * (1 / (a * a * b * b));
    points[1][i] = at(a, b);
    points[2][i] = at(-a, b);
    points[3][i] = at(b, a);
    points[4][i] = at(-b, a);
    points[5][i] = high[i];
  }
  return points;
}

/// Transforms the 9 taps of `count` outputs to 36 points. Both matrices have a column for each
/// output.
inline void to_winograd_points(Matrix<const float> taps, Index count, Matrix<float> points) {
  constexpr Index together = std::tuple_size_v<PerOutput>;
  for (Index first = 0; first < count; first += together) {
    std::array<PerOutput, 9> wide;  // NOLINT(*-member-init): filled next
    for (Index tap = 0; tap < 9; ++tap) {
      for (Index i = 0; i < together; ++i) wide[tap][i] = taps(tap, std::min(first + i, count - 1));
    }
    const std::array rows{at_winograd_points(wide[0], wide[1], wide[2]),
                          at_winograd_points(wide[3], wide[4], wide[5]),
                          at_winograd_points(wide[6], wide[7], wide[8])};
    for (Index j = 0; j < winograd_in; ++j) {
      const auto column = at_winograd_points(rows[0][j], rows[1][j], rows[2][j]);
      for (Index i = 0; i < winograd_in; ++i)
        std::copy(column[i].begin(), column[i].end(), &points(i * winograd_in + j, first));
    }
  }
}

/// Computes the Winograd form from the direct form, whose outputs are contiguous. The 36 rows that
/// one input channel fills in a panel lie a power of two apart and so share cache sets. They are
/// therefore computed in a local buffer, and each is written whole.
inline void pack_winograd(const FilterMatrices& direct, const FilterLayout& layout, float* packed,
                          Workers workers) {
  const Index inputs = layout.filter.inputs;
  const Index width = layout.width;
  workers.for_each(ceil_div(layout.filter.outputs, width), [&](Index panel, int /*worker*/) {
    constexpr Index widest = panel_width(Isa::Avx512, sizeof(float));
    std::array<float, winograd_points * widest> points{};
    const Index count = std::min(width, layout.filter.outputs - panel * width);
    for (Index input = 0; input < inputs; ++input) {
      to_winograd_points({direct.from(0, input, panel * width).data, inputs * width, 1}, count,
                         {points.data(), widest, 1});
      for (Index point = 0; point < winograd_points; ++point)
        std::copy_n(&points[point * widest], count,
                    packed + panel * layout.panel() + (point * inputs + input) * width);
    }
  });
}

/// Returns the layout of the direct form that the kernels of `isa` read.
inline FilterLayout direct_layout(const FilterShape& shape, Isa isa, bool transposed) {
  // A filter that suits overlap-add has so few outputs that a full panel would be nearly all
  // padding. Where it does not run by overlap-add, as at stride 1, the implicit GEMM kernel treats
  // the narrow panel as a partial one.
  const bool tight = transposed && suits_overlap_add(shape.problem(), isa);
  return {shape, tight ? shape.outputs : panel_width(isa, sizeof(float)),
          is_channelwise(shape.groups * shape.outputs, shape.groups, isa)};
}

template <class T>
PackedFilter pack_direct_form(const FilterView& filter, bool transposed, Isa isa, Workers workers) {
  const FilterShape& shape = filter.shape;
  const MatmulKernels<float>& kernels = matmul_kernels<T>(isa);
  const FilterLayout layout = direct_layout(shape, isa, transposed);
  Buffer<T> memory = allocate<T>(layout.elements());
  const FilterMatrices direct = pack_filter(filter.raw, layout, memory.get(), kernels, workers);
  return {shape, std::move(memory), direct};
}

inline void add_winograd_form(PackedFilter& packed, Workers workers) {
  const FilterLayout layout = winograd_layout(packed.shape, panel_width(packed.isa, sizeof(float)));
  Buffer<float> memory = allocate<float>(layout.elements());
  pack_winograd(packed.direct, layout, memory.get(), workers);
  packed.winograd = {memory.get(), layout.width, layout.panel()};
  packed.winograd_memory = std::move(memory);
  packed.winograd_gains = GainFinder(packed.direct, packed.shape).find();
}

/// Returns a filter of those codes, with the forms in floats that this CPU will use beside them.
inline PackedFilter filter_from_codes(const FilterShape& shape, bool transposed, bool winograd,
                                      std::shared_ptr<const std::byte> codes, Workers workers) {
  PackedFilter packed{.shape = shape, .precision = Precision::Fast, .codes = std::move(codes)};
  const bool keeps_floats = !runs_on_codes(shape.problem(), transposed, this_process().machine);
  if (!keeps_floats && !winograd) return packed;
  const FilterLayout layout = direct_layout(shape, packed.isa, transposed);
  Buffer<float> memory = allocate<float>(layout.elements());
  packed.direct = layout.matrices(memory.get());
  decode_filter(packed.codes.get(), {shape, transposed}, packed.direct, memory.get(), workers);
  if (winograd) add_winograd_form(packed, workers);
  if (!keeps_floats) packed.direct = {};
  if (keeps_floats) packed.direct_memory = std::move(memory);
  return packed;
}

/// Packs the direct form or the codes, as the call's precision asks, and any Winograd form.
template <class T, bool MayBeFast>
PackedFilter pack_forms(const Context& call, const FilterView& filter, bool transposed,
                        bool winograd, Workers workers) {
  const Isa isa = call.machine.isa;
  PackedFilter packed = pack_direct_form<T>(filter, transposed, isa, workers);
  if constexpr (MayBeFast) {
    const ConvProblem problem = filter.shape.problem();
    if (!is_depthwise(problem)) packed.precision = call.config().precision;
    if (packed.precision == Precision::Fast && has_q16_form(problem)) {
      const Q16FilterLayout layout(filter.shape, transposed);
      Buffer<std::byte> codes = allocate<std::byte>(layout.bytes());
      round_filter(q16_rounders<T>(isa), packed.direct, layout, codes.get(), workers);
      return filter_from_codes(filter.shape, transposed, winograd, std::move(codes), workers);
    }
  }
  if (winograd) add_winograd_form(packed, workers);
  return packed;
}

template <class D, class T>
PackedFilter pack_conv(const Call<D>& call, const View<const T, 4>& weights,
                       const ConvOptions& options) {
  check_groups("pack_conv_weights", "output", weights.extent(0), options.groups);
  const FilterView filter = filter_of(weights, options.groups);
  ConvProblem use = filter.shape.problem();
  use.stride = options.stride;
  use.dilation = options.dilation;
  return pack_forms<T, Call<D>::may_be_fast>(call, filter, false,
                                             allows_winograd(call.config()) && suits_winograd(use),
                                             call.workers(volume(weights.size())));
}

}  // namespace kdispatch::detail
