// Picks the kernel, blocks and tasks of a matmul that reads its larger operand once.
#pragma once

#include <algorithm>

#include "kdispatch/plan/matmul_scheduler.hpp"

namespace kdispatch::detail {

class StreamScheduler : public MatmulScheduler {
 public:
  using MatmulScheduler::MatmulScheduler;

  /// `Path::Simd`: few rows, or a small product. B is read once, in the order in which it lies.
  constexpr void stream() {
    const Index all = std::max<Index>(p_.n, 1);
    s_.rows = {p_.m, std::max<Index>(p_.m, 1), tile_rows};
    s_.cols = {p_.n, all, std::max(width_, lowp_width)};
    s_.sub_rows = s_.rows.step;
    s_.sub_cols = round_up(all, width_);
    s_.depth = std::max<Index>(p_.k, 1);
    pick_streaming_kernel();
    if (threads_ > 1) cut_stream();
    if (lowp_ || !s_.has_tile()) {
      stream_through_stage();
    } else if (few_rows()) {
      stream_few_rows();
    } else {
      stream_through_tiles();
    }
    s_.panel_cols = s_.sub_cols;
    finish();
  }

  /// The transpose of few rows against a column-major B. What is now B is packed and stays in L2,
  /// while the long rows of what is now A pass once.
  constexpr void stream_rows() {
    const Index cols = round_up(p_.n, width_);
    s_.rows = {p_.m, p_.m, Index{4} * tile_rows};
    s_.cols = {p_.n, p_.n, width_};
    s_.sub_rows = p_.m;
    s_.sub_cols = s_.panel_cols = cols;
    s_.depth = even_depth(
        std::min(l2_capacity(machine_, p_.type) / p_.n, max_panel_bytes / (bytes_ * cols)));
    s_.packs_b = true;
    // The hardware fetches long rows better.
    s_.prefetches_a =
        p_.k * bytes_ < 8192 && volume(p_.m, p_.k, bytes_) > volume(machine_.l2_bytes / 2);
    s_.down = std::clamp<Index>(p_.m / s_.rows.align, 1,
                                threads_ > 1 ? pieces_up_to(volume(p_.m) / 96) : 1);
    finish();
  }

  /// Each task takes a part of K for all of a small C, with both operands where they lie.
  constexpr void stream_depth() {
    s_.rows = {p_.m, p_.m, tile_rows};
    s_.cols = {p_.n, p_.n, width_};
    s_.sub_rows = p_.m;
    s_.sub_cols = s_.panel_cols = round_up(p_.n, width_);
    s_.depth = 256;
    s_.depth_parts = pieces_up_to(volume(p_.k) / 1024);
    s_.prefetches_b = s_.prefetches_a = true;
    s_.streams = tuning_.streams;
    finish();
  }

 private:
  constexpr bool few_rows() const { return has_few_rows(p_, threads_, machine_); }

  /// The depth of blocks of a raw B, if the tile should take those in place of the sweep.
  constexpr Index whole_rows() const {
    return p_.m > tile_rows && b_col() == 1 ? unpacked_depth(p_, p_.m, b_row(), machine_) : 0;
  }

  /// Takes the sweep or the dot products in place of the register tile, where they are faster.
  constexpr void pick_streaming_kernel() {
    if (!raw_ || facts_.in_composite || few_rows() || (lowp_ && (format_.bits < 16 || s_.in_order)))
      return;
    const bool a_fits = a_col() == 1 ||  // else its rows are copied
                        volume(p_.k, std::min(p_.m, most_stream_rows)) <= 0x1p19;
    // Adding up the lanes of a dot product costs about what transposing 4 elements of B does.
    if (b_row() == 1 && (b_col() != 1 || p_.n == 1) && (!s_.in_order || p_.m <= 4) && a_fits &&
        p_.k >= 32 && p_.k / 4 >= p_.m) {
      pick_kernel(s_.in_order ? KernelKind::OrderedDot : KernelKind::Dot);
    } else if (b_col() == 1 && (lowp_ || !b_fits_l1()) && whole_rows() == 0) {
      pick_kernel(KernelKind::Sweep);
    }
  }

  constexpr bool sweeps() const { return s_.kernel->kind == KernelKind::Sweep; }

  /// The sums of some columns stay in L2, and as much again of B.
  constexpr void stream_through_stage() {
    const Index room = machine_.l2_bytes / 4;
    s_.sub_rows = std::min(s_.sub_rows, most_stream_rows);
    s_.sub_cols = s_.depth_parts > 1 ? p_.n : room / (bytes_ * s_.sub_rows);
    if (!s_.has_tile()) {
      s_.packs_a = !facts_.real_a || (s_.has_dots() && a_col() != 1);
      if (s_.has_dots() && p_.m > 1 && fetches_all_of_b(p_, threads_, machine_))
        s_.distance =
            p_.m > 4 && p_.k <= 1024 ? b_col() : 8 * tuning_.dot_bytes_ahead / format_.bits;
      // With very few rows a sweep waits on memory, and streams that start far apart run longer.
      s_.in_order |= sweeps() && p_.m > 4;
      return;
    }
    const Index elements = 8 * room / (expands_ ? 32 : format_.bits);
    if (is_gguf(p_.type) && expands_) {
      s_.depth = std::min(s_.depth, super_block);
      s_.sub_cols = 4 * lowp_width;
    } else if (raw_ || expands_) {  // a raw block is long in the direction in which B lies
      const Index deepest = expands_       ? elements / width_
                            : b_col() == 1 ? 128
                                           : elements / spare_columns;
      s_.depth = std::clamp<Index>(deepest, 1, s_.depth);
      s_.sub_cols = std::min(s_.sub_cols, elements / s_.depth);
    } else {  // several rows of tiles need their columns to stay, beside those that come next
      const bool passes_once = s_.sub_rows <= s_.kernel.mr() || unpacks();
      s_.sub_cols = passes_once ? s_.sub_cols / 4 : elements / 2 / s_.depth;
      // However small they are, a model's weights come from memory.
      if (prefetches_all_of_b(machine_) && (unpacks() || (p_.m > 2 && p_.m <= 3 * tile_rows)))
        s_.distance =
            8 * (unpacks() ? tuning_.gguf_bytes_ahead : tuning_.narrow_bytes_ahead) / format_.bits;
    }
  }

  constexpr void stream_few_rows() {
    if (raw_) {
      // A lone tile waits on B, which comes faster from fewer rows at a time if they share pages.
      const bool shallow = p_.m <= tile_rows && p_.n * bytes_ < 4096;
      s_.depth = even_depth(tuning_.prefetching_kc_raw / (p_.m > narrow_tile_rows ? 1
                                                          : shallow               ? 8
                                                                                  : 2));
      s_.sub_cols = std::min(s_.sub_cols, 24 * width_);
      s_.distance = tuning_.raw_panels_ahead * width_;
    } else if (p_.m <= tile_rows) {
      s_.distance = tuning_.packed_rows_ahead * width_;
    } else {  // each block is read several times, while the next one arrives
      s_.depth = even_depth(tuning_.prefetching_kc_packed);
      s_.sub_cols = width_;
      s_.distance = s_.depth * width_;
    }
  }

  constexpr void stream_through_tiles() {
    if (b_col() != 1 && raw_) {
      s_.packs_b = true;
      s_.sub_cols = width_;
      s_.depth = std::clamp<Index>(machine_.l1_bytes / (2 * width_ * bytes_), 1, s_.depth);
      return;
    }
    if (const Index depth = whole_rows()) {
      s_.depth = even_depth(depth);
      s_.prefetches_b = true;
      s_.streams = s_.across == 1 && 2 * p_.n > b_row() ? tuning_.streams : 1;
      return;
    }
    const bool cached = b_stays_in_l2(p_, threads_, machine_);
    if (b_fits_l1() || (cached && p_.m < 4)) return;
    if (!cached && !raw_) {
      s_.depth = even_depth(tuning_.streamed_panel_bytes / (width_ * bytes_));
      s_.streams = tuning_.streams / (tuning_.slow_l3 || p_.m > tile_rows ? 1 : 2);
      // One row of tiles can prefetch only a line in each step, and the wide ones cannot at all.
      const bool wide = p_.m <= wide_tile_rows;
      if (!s_.in_order &&
          (wide || (p_.m <= tile_rows && tuning_.slow_l3 && width_ * bytes_ > cache_line))) {
        if (wide)
          s_.streams = static_cast<int>(std::max<Index>(s_.streams * width_ / wide_cols(), 1));
        return;
      }
    }
    // Seven rows may end in a tile of three, which needs two panels to hide latency.
    s_.sub_cols =
        (p_.m == tile_rows + 1 && cached) || p_.m <= wide_tile_rows ? wide_cols() : width_;
    s_.sub_rows = std::min(s_.sub_rows, most_stream_rows);
    s_.prefetches_b = p_.m > tile_rows || s_.streams > 1;
  }

  /// Of the tiles for up to three rows.
  constexpr Index wide_cols() const { return p_.m == 1 ? widest_tile() : 2 * width_; }
  constexpr Index widest_tile() const { return 8 * lanes_of(machine_.isa, bytes_); }

  /// Of the fewest blocks of K that are no deeper than `most`.
  constexpr Index even_depth(Index most) const {
    const Index k = std::max<Index>(p_.k, 1);
    return ceil_div(k, ceil_div(k, std::max<Index>(most, 1)));
  }

  /// A multiple of the threads, up to `most` and to what is wanted of one item.
  constexpr Index pieces_up_to(double most) const {
    const Index wanted = ceil_div(wanted_, s_.item_groups);
    if (p_.batch >= 4 * threads_) return wanted;
    most *= expected_wait(threads_) / expected_wait(2);
    if (bytes_of_b(p_) >= 0x1p25) most = std::max(most, volume(least_pieces, threads_));
    return threads_ *
           static_cast<Index>(std::max(std::min(most, volume(wanted)) / volume(threads_), 1.0));
  }

  /// Columns are cut first, so that no two tasks read the same part of B. Each starts its streams
  /// anew, so they must be long, unless the rows give it more to compute.
  constexpr void cut_stream() {
    const Index rows = s_.rows.usual_size();
    const Index work_per_element = ceil_div(rows, 4);
    const bool dots_one_row = s_.has_dots() && rows == 1;
    const double least_bytes = dots_one_row ? tuning_.gemv_task_bytes
                               : lowp_      ? tuning_.narrow_task_bytes
                                            : tuning_.float_task_bytes;
    Index pieces = pieces_up_to(bytes_of_b(p_) * volume(work_per_element) / least_bytes);
    if (sweeps() || whole_rows() > 0 || (raw_ && few_rows())) {
      // Cutting a narrow B by columns leaves short runs of memory. Cutting K leaves sums to add.
      const Index parts = std::min(pieces, pieces_up_to(volume(p_.k) / volume(128, rows)));
      pieces =
          std::min(pieces, pieces_up_to(volume(p_.n, std::min<Index>(work_per_element, 4)) / 4096));
      const bool one_strip = rows <= std::min(most_stream_rows, lowp_ ? most_strip_rows() : rows);
      if (p_.batch == 1 && !s_.in_order && one_strip && rows * p_.n <= Index{1} << 15 &&
          p_.k >= 64 * threads_ && (p_.n < 4096 * threads_ || parts >= pieces)) {
        s_.depth_parts = parts;
        s_.depth = round_up(ceil_div(p_.k, parts), sweep_depth);
        return;
      }
    }
    if (rows <= wide_tile_rows && p_.n / widest_tile() >= pieces)
      s_.cols.align = std::max(s_.cols.align, widest_tile());
    const Index row_units = ceil_div(rows, tile_rows);
    if (rows <= p_.n || row_units < pieces)
      s_.across = std::clamp<Index>(ceil_div(p_.n, s_.cols.align), 1, pieces);
    s_.down = std::clamp<Index>(row_units, 1, pieces / s_.across);
  }
};

}  // namespace kdispatch::detail
