// Walks several views of the same extents together, one row at a time. A row is the last axis, and
// the other axes are flattened into a row index, so that drivers need not know the rank.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "kdispatch/base/shape.hpp"

namespace kdispatch::detail {

/// The extents that `Operands` views share, and each one's strides.
template <std::size_t Rank, std::size_t Operands>
struct RowLayout {
  using Offsets = std::array<Index, Operands>;

  Indices<Rank> extents;
  std::array<Indices<Rank>, Operands> strides;

  Index cols() const { return extents[Rank - 1]; }
  Index col_stride(std::size_t operand) const {
    return cols() == 1 ? 1 : strides[operand][Rank - 1];
  }
  Index rows() const {
    Index count = 1;
    for (std::size_t axis = 0; axis + 1 < Rank; ++axis) count *= extents[axis];
    return count;
  }

  /// Makes the rows as long as possible, for elementwise ops. It sorts the axes by the last
  /// operand's strides, and merges into the innermost axis those that continue it in every operand.
  void coalesce_axes() {
    const auto spacing = [&](std::size_t axis) {
      return extents[axis] == 1 ? max_index : magnitude(strides.back()[axis]);
    };
    for (std::size_t next = 1; next < Rank; ++next) {
      for (std::size_t axis = next; axis > 0 && spacing(axis - 1) < spacing(axis); --axis) {
        std::swap(extents[axis - 1], extents[axis]);
        for (Indices<Rank>& steps : strides) std::swap(steps[axis - 1], steps[axis]);
      }
    }
    for (std::size_t axis = Rank - 1; axis-- > 0 && extents[axis] != 1;) {
      for (const Indices<Rank>& steps : strides) {
        if (steps[axis] != cols() * steps[Rank - 1]) return;
      }
      extents[Rank - 1] *= extents[axis];
      extents[axis] = 1;
    }
  }

  /// Calls `body(offsets)` with the start of each row in `range`.
  template <class Body>
  void for_each_row(Range range, const Body& body) const {
    Indices<Rank> index{};
    Offsets offsets{};
    const auto move = [&](std::size_t axis, Index steps) {
      index[axis] += steps;
      for (std::size_t i = 0; i < Operands; ++i) offsets[i] += steps * strides[i][axis];
    };
    Index rest = range.begin;
    for (std::size_t axis = Rank - 1; axis-- > 0 && rest > 0; rest /= extents[axis]) {
      move(axis, rest % extents[axis]);
    }
    for (Index row = range.begin; row < range.end; ++row) {
      body(offsets);
      for (std::size_t axis = Rank - 1; axis-- > 0;) {
        const bool wraps = index[axis] + 1 == extents[axis];
        move(axis, wraps ? -index[axis] : 1);
        if (!wraps) break;
      }
    }
  }
};

}  // namespace kdispatch::detail
