// Packs the weights of a transposed convolution. They get the direct form of any filter. With few
// output channels that form would leave most vector lanes idle, so such a filter also gets the "by
// taps" form, with which the overlap-add kernel fills the lanes with taps.
#pragma once

#include <array>
#include <utility>

#include "kdispatch/detail/weights/pack_filter.hpp"

namespace kdispatch::detail {

/// The overlap-add kernel's form, in which each tap of each output is a column.
inline FilterLayout by_taps_layout(const FilterShape& filter, Isa isa) {
  return {{filter.groups, filter.height * filter.width * filter.outputs, filter.inputs},
          panel_width(isa, sizeof(float)),
          false};
}

/// `raw` has its taps reversed, as a transposed filter does, and this form has them forwards again.
inline FilterMatrices pack_by_taps(const RawFilter& raw, const FilterShape& filter, Isa isa,
                                   float* packed, Workers workers) {
  const FilterLayout layout = by_taps_layout(filter, isa);
  const Index panels = ceil_div(layout.filter.outputs, layout.width);
  workers.for_each(filter.groups * panels, [&](Index task, int /*worker*/) {
    const Range cols =
        Range{0, layout.filter.outputs}.from(task % panels * layout.width, layout.width);
    const Image<const float> weights = raw.from(task / panels, 0);
    std::array<Index, panel_width(Isa::Avx512, sizeof(float))> offsets{};
    for (Index col = cols.begin; col < cols.end; ++col) {
      const Index tap = filter.height * filter.width - 1 - col / filter.outputs;
      offsets[col - cols.begin] =
          weights.offset(col % filter.outputs, tap / filter.width, tap % filter.width);
    }
    float* to = packed + task * layout.panel();
    for (Index input = 0; input < filter.inputs; ++input, to += layout.width) {
      const float* const from = weights.data + input * weights.channel;
      for (Index i = 0; i < cols.size(); ++i) to[i] = from[offsets[i]];
    }
  });
  return layout.matrices(packed);
}

/// Adds the overlap-add kernel's form, where that suits, to a transposed filter's direct one.
inline PackedTransposedFilter with_by_taps(PackedFilter direct, Workers workers) {
  PackedTransposedFilter packed{std::move(direct)};
  const FilterShape& shape = packed.shape;
  if (!suits_overlap_add(shape.problem(), packed.isa)) return packed;
  // Its direct form is one panel, or channelwise, so it has plain strides.
  const Matrix<const float> first = packed.direct.first;
  const Index tap = shape.inputs * first.row;
  const RawFilter raw{{first.data, first.col, shape.width * tap, tap, first.row},
                      packed.direct.group};
  Buffer<float> memory = allocate<float>(by_taps_layout(shape, packed.isa).elements());
  packed.by_taps = pack_by_taps(raw, shape, packed.isa, memory.get(), workers);
  packed.by_taps_memory = std::move(memory);
  return packed;
}

template <class D, class T>
PackedTransposedFilter pack_conv_transpose(const Call<D>& call, const View<const T, 4>& weights,
                                           Index groups) {
  check_groups("pack_conv_transpose_weights", "input", weights.extent(0), groups);
  const Workers workers = call.workers(volume(weights.size()));
  return with_by_taps(pack_forms<T, Call<D>::may_be_fast>(
                          call, transposed_filter_of(weights, groups), true, false, workers),
                      workers);
}

}  // namespace kdispatch::detail
