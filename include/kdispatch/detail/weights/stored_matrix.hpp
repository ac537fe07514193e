// Saves and loads a packed or quantized matrix. The payload is the matrix's panels as the kernels
// read them, so a mapped file can be used without a copy. The loader rebuilds the layout from the
// header, and then requires the header to equal the one that saving this layout would write.
#pragma once

#include <limits>

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/runtime/process.hpp"
#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/detail/weights/pack_q16.hpp"
#include "kdispatch/detail/weights/record.hpp"
#include "kdispatch/detail/weights/stored_panels.hpp"

namespace kdispatch::detail {

constexpr RecordKind record_kind(ElementType type) {
  return static_cast<RecordKind>(format_of(type).saved_kind);
}

/// With k = 0 there are no panels.
inline PanelLayout matrix_panels(const PackedLayout& layout) {
  return {layout.k > 0 ? 1 : 0, layout.k, layout.n, layout.width};
}

inline Description describe(const PackedLayout& layout) {
  Description description{record_kind(layout.type), layout.k, layout.n, layout.width};
  if (has_element<std::byte>(layout.type)) {
    if (layout.coarse) description.kind = RecordKind::CoarseQuantized;
    description.bits = bits_of(layout.type);
    description.block = layout.block;
    description.scale_kind = record_kind(layout.scale_type);
    description.has_zero_points = layout.has_zero_points ? 1 : 0;
  }
  return description;
}

/// `B` is a template argument because default-constructed weights do not record their type.
template <class Bytes, class B>
Bytes save_matrix(const PackedMatrix& matrix) {
  if constexpr (std::same_as<B, float>) {
    if (matrix.type == ElementType::Q16) return save_matrix<Bytes, Q16Code>(matrix);
  }
  PackedLayout layout = matrix;
  if constexpr (!Coded<B>) layout.type = element_type_of<B>;
  return write_record<Bytes>(describe(layout), layout.bytes(), [&](std::byte* payload) {
    if constexpr (Real<B>) {  // their padding was never written
      const PanelLayout panels = matrix_panels(layout);
      copy_panels<B>(matrix.data.get(), panels, payload, panels);
    } else {
      std::copy_n(matrix.data.get(), layout.bytes(), payload);
    }
  });
}

/// The matrix borrows the record's bytes if they are aligned and have the panel width that this
/// process needs. Otherwise it holds a copy.
template <class B>
PackedMatrix load_matrix(const Record& record) {
  const Description& found = record.description;
  if constexpr (std::same_as<B, float>) {
    if (found.kind == RecordKind::Q16)
      return with_floats_beside(load_matrix<Q16Code>(record), this_process().machine.isa);
  }
  Record::require_extents({found.inputs, found.outputs});
  PackedLayout layout{element_type_of<B>, found.inputs, found.outputs};
  if constexpr (Real<B>) {
    layout.width = found.panel_width;
    Record::require(layout.width > 0 && layout.width <= widest_stored_panel,
                    "the panel width is out of range");
  } else if constexpr (std::same_as<B, Q16Code>) {
    layout = q16_layout(layout.k, layout.n);
  } else if constexpr (std::same_as<B, GgufByte>) {
    layout =
        gguf_layout(traits_of(found.kind).type.value_or(ElementType::Q8_0), layout.k, layout.n);
    Record::require(layout.k % layout.block == 0, "the inputs are not whole blocks");
  } else if constexpr (std::same_as<B, std::byte>) {
    Record::require(is_block_size(found.block) && found.block <= std::numeric_limits<int>::max(),
                    "the block is not 16 or a multiple of 32");
    layout.type = quantized_type(found.bits).value_or(ElementType::Q8);
    layout.block = found.block;
    for (const ElementType half : {ElementType::BF16, ElementType::F16}) {
      if (found.scale_kind == record_kind(half)) layout.scale_type = half;
    }
    layout.has_zero_points = found.has_zero_points != 0;
    layout.coarse =
        found.kind == RecordKind::CoarseQuantized && can_be_coarse(found.bits, found.block);
  }
  record.require_match(describe(layout), layout.bytes());

  if constexpr (Real<B>) {
    const PanelLayout stored = matrix_panels(layout);
    layout.width = panel_width(this_process().machine.isa, sizeof(B));
    const auto panels = borrow_or_repack<B>(record.payload, 0, stored, matrix_panels(layout));
    return {layout, {panels, reinterpret_cast<const std::byte*>(panels.get())}};
  } else if constexpr (std::same_as<B, GgufByte>) {
    return gguf_matrix<B>(layout, borrow_or_copy(record.payload, layout.bytes()));
  } else {
    return {layout, borrow_or_copy(record.payload, layout.bytes())};
  }
}

}  // namespace kdispatch::detail
