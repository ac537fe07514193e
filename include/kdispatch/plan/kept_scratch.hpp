// A thread keeps its scratch from call to call. These limits stop that from growing with the batch.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <algorithm>

#include "kdispatch/detail/base/arithmetic.hpp"

namespace kdispatch::detail {

/// Scratch for up to so many rows of a batch is always kept.
inline constexpr Index kept_rows = 512;
/// Scratch for more rows is kept up to this size. That leaves the workers' own room within 64 MB.
inline constexpr Index kept_bytes = Index{40} << 20;

constexpr bool is_kept(Index rows, Index bytes) { return rows <= kept_rows || bytes <= kept_bytes; }

/// Of a row of floats in scratch, with its padding.
constexpr double row_bytes(Index cols) { return volume(sizeof(float)) * (volume(cols) + 32); }

/// For an op that can take its batch in slices: the most rows whose scratch is kept.
constexpr Index most_kept_rows(double bytes_per_row) {
  return std::max(static_cast<Index>(volume(kept_bytes) / std::max(bytes_per_row, 1.0)), kept_rows);
}

}  // namespace kdispatch::detail

#include "kdispatch/detail/macros/restore.hpp"
