// A thread keeps its scratch from call to call. These limits stop that from growing with the batch.
#pragma once

#include <algorithm>

#include "kdispatch/base/arithmetic.hpp"

namespace kdispatch::detail {

/// Scratch for up to so many rows of a batch is always kept.
inline constexpr Index kept_rows = 512;
/// What a thread has taken for longer batches is kept up to this total. That leaves the workers'
/// own scratch room within 64 MB.
inline constexpr Index kept_bytes = Index{44} << 20;
/// The scratch of one slice of a batch. It is less, since buffers are rounded up to huge pages.
inline constexpr Index slice_bytes = Index{38} << 20;

/// Of a row of floats in scratch, with its padding.
constexpr double row_bytes(Index cols) { return volume(sizeof(float)) * (volume(cols) + 32); }

/// For an op that can take its batch in slices: the most rows whose scratch is kept.
constexpr Index most_kept_rows(double bytes_per_row) {
  return std::max(static_cast<Index>(volume(slice_bytes) / std::max(bytes_per_row, 1.0)),
                  kept_rows);
}

}  // namespace kdispatch::detail
