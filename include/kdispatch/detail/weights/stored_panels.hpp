// Makes saved panels usable by this process, without a copy where possible. Panels of floats and
// doubles have the width of the instruction set that packed them, so they may need repacking.
// Panels of narrower types are the same on every instruction set, and only need to be aligned.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

inline constexpr Index widest_stored_panel = 256;

/// `groups` matrices of [depth, cols]. A width of 0 stands for the channelwise order,
/// [cols, depth, groups].
struct PanelLayout {
  Index groups = 0;
  Index depth = 0;
  Index cols = 0;
  Index width = 0;

  Index elements() const {
    return groups * (width == 0 ? cols : round_up(cols, width)) * (depth | 1);
  }
  Index row_stride() const { return width == 0 ? groups : width; }
  /// Where a column starts.
  Index offset(Index group, Index col) const {
    if (width == 0) return col * depth * groups + group;
    return (group * ceil_div(cols, width) + col / width) * (depth | 1) * width + col % width;
  }
  /// How many columns from `col` on are neighbours in memory.
  Index run_from(Index col) const {
    return width == 0 ? 1 : std::min(width - col % width, cols - col);
  }

  friend bool operator==(const PanelLayout&, const PanelLayout&) = default;
};

/// Copies the elements, and neither reads nor writes the padding. Neither side needs alignment.
template <class T>
void copy_panels(const void* source, const PanelLayout& from, void* target, const PanelLayout& to) {
  constexpr Index size = sizeof(T);
  if (from.depth == 0 || from.cols == 0) return;
  for (Index group = 0; group < from.groups; ++group) {
    for (Index col = 0, run = 0; col < from.cols; col += run) {
      run = std::min(from.run_from(col), to.run_from(col));
      const auto* const in = static_cast<const std::byte*>(source) + from.offset(group, col) * size;
      auto* const out = static_cast<std::byte*>(target) + to.offset(group, col) * size;
      for (Index row = 0; row < from.depth; ++row) {
        std::memcpy(out + row * to.row_stride() * size, in + row * from.row_stride() * size,
                    static_cast<std::size_t>(run * size));
      }
    }
  }
}

/// The panels that lie `offset` bytes into `payload`: borrowed if the kernels can read them as they
/// are, and otherwise repacked.
template <class T>
std::shared_ptr<const T> borrow_or_repack(const std::shared_ptr<const std::byte>& payload,
                                          Index offset, const PanelLayout& stored,
                                          const PanelLayout& wanted) {
  const std::byte* const start = payload.get() + offset;
  if (stored == wanted && reinterpret_cast<std::uintptr_t>(start) % alignof(T) == 0) {
    return {payload, reinterpret_cast<const T*>(start)};
  }
  Buffer<T> memory = allocate<T>(wanted.elements());
  std::fill_n(memory.get(), wanted.elements(), T{0});
  copy_panels<T>(start, stored, memory.get(), wanted);
  return memory;
}

/// For panels of 16 bits or fewer: borrows them if they are aligned to 4 bytes, and otherwise
/// copies them.
inline std::shared_ptr<const std::byte> borrow_or_copy(
    const std::shared_ptr<const std::byte>& payload, Index bytes) {
  if (reinterpret_cast<std::uintptr_t>(payload.get()) % sizeof(std::uint32_t) == 0) return payload;
  Buffer<std::byte> memory = allocate<std::byte>(bytes);
  std::copy_n(payload.get(), bytes, memory.get());
  return memory;
}

}  // namespace kdispatch::detail
