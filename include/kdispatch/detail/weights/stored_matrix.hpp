// Saves and loads what `PackedWeights` and `QuantizedWeights` hold.
#pragma once

#include <limits>

#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/detail/weights/record.hpp"
#include "kdispatch/detail/weights/stored_panels.hpp"
#include "kdispatch/packed_weights.hpp"

namespace kdispatch::detail {

constexpr RecordKind record_kind(ElementType type) {
  switch (type) {
    case ElementType::F32: return RecordKind::F32;
    case ElementType::F64: return RecordKind::F64;
    case ElementType::BF16: return RecordKind::BF16;
    case ElementType::F16: return RecordKind::F16;
    case ElementType::I8: return RecordKind::I8;
    default: return RecordKind::Quantized;
  }
}

/// With k = 0 there are no panels.
inline PanelLayout matrix_panels(Index k, Index n, Index width) {
  return {k > 0 ? 1 : 0, k, n, width};
}

template <class Bytes, class T>
Bytes save_panels(const PackedMatrix<T>& matrix) {
  const PanelLayout layout = matrix_panels(matrix.k, matrix.n, matrix.width);
  return write_record<Bytes>({record_kind(element_type_of<T>), matrix.k, matrix.n, matrix.width},
                             layout.elements() * Index{sizeof(T)}, [&](std::byte* payload) {
                               copy_panels<T>(matrix.panels.get(), layout, payload, layout);
                             });
}

template <class T>
PackedMatrix<T> load_panels(const Record& record) {
  const Index k = record.description.inputs;
  const Index n = record.description.outputs;
  const PanelLayout stored = matrix_panels(k, n, record.description.panel_width);
  Record::require_extents({k, n});
  Record::require(stored.width > 0 && stored.width <= widest_stored_panel,
                  "the panel width is out of range");
  record.require_match({record.description.kind, k, n, stored.width},
                       stored.elements() * Index{sizeof(T)});
  const Index width = panel_width(this_process().machine.isa, sizeof(T));
  return {k, n, width, (k | 1) * width,
          open_panels<T>(record.payload, 0, stored, matrix_panels(k, n, width))};
}

inline Description describe(const CodedLayout& layout) {
  Description description{record_kind(layout.type), layout.k, layout.n, coded_width};
  if (is_quantized(layout.type)) {
    description.bits = bits_of(layout.type);
    description.block = layout.block;
    description.scale_kind = record_kind(layout.scale_type);
    description.has_zero_points = layout.has_zero_points ? 1 : 0;
  }
  return description;
}

/// `type` is given since weights that were never filled do not know theirs.
template <class Bytes>
Bytes save_coded(const CodedMatrix& matrix, ElementType type) {
  CodedLayout layout = matrix;
  if (!is_quantized(type)) layout.type = type;
  return write_record<Bytes>(describe(layout), layout.bytes(), [&](std::byte* payload) {
    std::copy_n(matrix.data.get(), layout.bytes(), payload);
  });
}

/// The layout is the same everywhere, so the bytes are borrowed if they start on a word.
inline CodedMatrix load_coded(const Record& record, ElementType type) {
  const Description& found = record.description;
  Record::require_extents({found.inputs, found.outputs});
  CodedLayout layout{type, found.inputs, found.outputs};
  if (is_quantized(type)) {
    Record::require(is_block_size(found.block) && found.block <= std::numeric_limits<int>::max(),
                    "the block is not 16 or a multiple of 32");
    layout.type = found.bits == 4 ? ElementType::Q4 : ElementType::Q8;
    layout.block = found.block;
    layout.scale_type = found.scale_kind == RecordKind::BF16  ? ElementType::BF16
                        : found.scale_kind == RecordKind::F16 ? ElementType::F16
                                                              : ElementType::F32;
    layout.has_zero_points = found.has_zero_points != 0;
  }
  record.require_match(describe(layout), layout.bytes());
  if (reinterpret_cast<std::uintptr_t>(record.payload.get()) % sizeof(std::uint32_t) == 0)
    return {layout, record.payload};
  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
  std::copy_n(record.payload.get(), layout.bytes(), memory.get());
  return {layout, std::move(memory)};
}

}  // namespace kdispatch::detail
