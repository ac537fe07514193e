// Saves and loads a convolution's weights. A record holds the filter as it is packed, so loading
// borrows the bytes unless this process needs another panel width. Winograd's gains and the
// overlap-add form are not saved, and are computed again on loading. Of a filter with 16-bit codes,
// only those are saved.
#pragma once

#include "kdispatch/detail/weights/pack_filter.hpp"
#include "kdispatch/detail/weights/quantize_filter.hpp"
#include "kdispatch/detail/weights/record.hpp"
#include "kdispatch/detail/weights/stored_panels.hpp"
#include "kdispatch/detail/weights/usable.hpp"

namespace kdispatch::detail {

inline Description describe(RecordKind kind, const FilterShape& shape, Index panel_width) {
  return {.kind = kind,
          .inputs = shape.inputs,
          .outputs = shape.outputs,
          .panel_width = panel_width,
          .groups = shape.groups,
          .filter_height = shape.height,
          .filter_width = shape.width};
}

inline FilterShape checked_shape(const Description& found) {
  Record::require_extents(
      {found.groups, found.outputs, found.inputs, found.filter_height, found.filter_width});
  Record::require(found.groups > 0, "there are no groups");
  return {found.groups, found.outputs, found.inputs, found.filter_height, found.filter_width};
}

constexpr bool is_transposed(RecordKind kind) {
  return kind == RecordKind::ConvTranspose || kind == RecordKind::FastConvTranspose;
}

inline Description describe_codes(RecordKind kind, const FilterShape& shape, bool has_winograd) {
  Description description = describe(kind, shape, lowp_width);
  description.bits = bits_of(ElementType::Q16);
  description.has_winograd = has_winograd ? 1 : 0;
  return description;
}

/// The payload of a filter of floats: the direct form and, if there is one, the Winograd form.
struct FilterPayload {
  FilterShape shape;
  Index width;  ///< 0 for the channelwise order
  bool has_winograd;

  PanelLayout direct() const { return {shape.groups, shape.depth(), shape.outputs, width}; }
  PanelLayout winograd() const {
    return {has_winograd ? 1 : 0, winograd_points * shape.inputs, shape.outputs, width};
  }
  Index winograd_offset() const {
    return round_up(direct().elements() * Index{sizeof(float)}, record_alignment);
  }
  Index bytes() const { return winograd_offset() + winograd().elements() * Index{sizeof(float)}; }

  Description description(RecordKind kind) const {
    Description result = describe(kind, shape, width);
    result.has_winograd = has_winograd ? 1 : 0;
    return result;
  }
};

/// Returns the layout that this process's kernels read.
inline FilterPayload native_payload(RecordKind kind, const FilterShape& shape, bool has_winograd) {
  const FilterLayout layout = direct_layout(shape, this_process().machine.isa, is_transposed(kind));
  return {shape, layout.channelwise ? 0 : layout.width, has_winograd};
}

template <class Bytes, std::same_as<float> T = float>
Bytes save_filter(const PackedFilter& filter, RecordKind kind) {
  check_packed_here("save_weights", filter);
  if (filter.precision == Precision::Fast)
    kind = is_transposed(kind) ? RecordKind::FastConvTranspose : RecordKind::FastConv;
  const bool has_winograd = filter.winograd.data != nullptr;
  if (filter.codes != nullptr) {
    const Index bytes = Q16FilterLayout(filter.shape, is_transposed(kind)).bytes();
    return write_record<Bytes>(
        describe_codes(kind, filter.shape, has_winograd), bytes,
        [&](std::byte* payload) { std::copy_n(filter.codes.get(), bytes, payload); });
  }
  const FilterPayload layout = native_payload(kind, filter.shape, has_winograd);
  return write_record<Bytes>(layout.description(kind), layout.bytes(), [&](std::byte* payload) {
    copy_panels<T>(filter.direct.first.data, layout.direct(), payload, layout.direct());
    copy_panels<T>(filter.winograd.data, layout.winograd(), payload + layout.winograd_offset(),
                   layout.winograd());
  });
}

template <std::same_as<float> T = float>
PackedFilter load_filter(const Record& record) {
  const Description& found = record.description;
  const FilterShape shape = checked_shape(found);
  const FilterPayload stored{shape, found.panel_width, found.has_winograd != 0};
  Record::require(stored.width >= 0 && stored.width <= widest_stored_panel,
                  "the panel width is out of range");
  Record::require(
      !stored.has_winograd || (!is_transposed(found.kind) && shape.groups == 1 &&
                               shape.height == 3 && shape.width == 3 && stored.width > 0),
      "this filter cannot have a Winograd form");
  const bool fast =
      found.kind == RecordKind::FastConv || found.kind == RecordKind::FastConvTranspose;
  const bool winograd = stored.has_winograd && suits_winograd(shape.problem());
  if (fast && has_q16_form(shape.problem())) {
    const Index bytes = Q16FilterLayout(shape, is_transposed(found.kind)).bytes();
    record.require_match(describe_codes(found.kind, shape, stored.has_winograd), bytes);
    return filter_from_codes(shape, is_transposed(found.kind), winograd,
                             borrow_or_copy(record.payload, bytes), {});
  }
  record.require_match(stored.description(found.kind), stored.bytes());

  const FilterPayload native = native_payload(found.kind, shape, stored.has_winograd);
  PackedFilter filter{shape,
                      borrow_or_repack<T>(record.payload, 0, stored.direct(), native.direct())};
  filter.direct =
      FilterLayout{shape, native.width, native.width == 0}.matrices(filter.direct_memory.get());
  if (fast) filter.precision = Precision::Fast;
  if (winograd) {
    filter.winograd_memory = borrow_or_repack<T>(record.payload, stored.winograd_offset(),
                                                 stored.winograd(), native.winograd());
    filter.winograd = {filter.winograd_memory.get(), native.width,
                       winograd_layout(shape, native.width).panel()};
    filter.winograd_gains = GainFinder(filter.direct, shape).find();
  }
  return filter;
}

template <class Bytes>
Bytes save_quantized_filter(const QuantizedFilter& filter) {
  const Index bytes = filter.matrix.bytes();
  return write_record<Bytes>(
      describe(RecordKind::QuantizedConv, filter.shape, lowp_width), bytes,
      [&](std::byte* payload) { std::copy_n(filter.matrix.data.get(), bytes, payload); });
}

inline QuantizedFilter load_quantized_filter(const Record& record) {
  const FilterShape shape = checked_shape(record.description);
  Record::require(shape.depth() <= deepest_quantized_filter, "the filter is too deep");
  const PackedLayout layout = quantized_filter_layout(shape);
  record.require_match(describe(RecordKind::QuantizedConv, shape, lowp_width), layout.bytes());
  return {shape, {layout, borrow_or_copy(record.payload, layout.bytes())}};
}

}  // namespace kdispatch::detail
