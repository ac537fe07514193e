// Schedules a matmul that reads its larger operand only once, as in decoding.
//
// Such a product waits on memory, so there are no cache blocks to choose. What counts is that B is
// read in long streams, far enough ahead. This picks the kernel that suits B's layout, and cuts the
// work so that no two threads read the same part of B.
#pragma once

#include <algorithm>

#include "kdispatch/plan/matmul_scheduler.hpp"

namespace kdispatch::detail {

class StreamScheduler : public MatmulScheduler {
 public:
  using MatmulScheduler::MatmulScheduler;

  /// `Path::Simd`: few rows, or a small product. B is read once, in the order in which it lies.
  constexpr void stream() {
    start_as_one_block(tile_rows, std::max(width_, lowp_width));
    pick_streaming_kernel();
    if (threads_ > 1) cut_stream();
    if (lowp_ || !s_.has_tile()) {
      stream_through_stage();
    } else if (few_rows_) {
      stream_few_rows();
    } else {
      stream_through_tiles();
    }
    s_.panel_cols = s_.nc;
    finish();
  }

  /// For few rows against a column-major B, computed as C' = B' * A'. The small A' is packed and
  /// stays in L2, while the long rows of B' pass once.
  constexpr void stream_rows() {
    start_as_one_block(Index{4} * tile_rows, width_);
    s_.kc = even_depth(
        std::min(l2_capacity(machine_, p_.type) / p_.n, max_panel_bytes / (bytes_ * s_.nc)));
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
    start_as_one_block(tile_rows, width_);
    s_.kc = 256;
    s_.k_parts = pieces_up_to(volume(p_.k) / 1024);
    s_.prefetches_b = s_.prefetches_a = true;
    s_.streams = tuning_.streams;
    finish();
  }

 private:
  /// Tasks will start at multiples of those rows and columns.
  constexpr void start_as_one_block(Index row_step, Index col_step) {
    s_.rows = {p_.m, std::max<Index>(p_.m, 1), row_step};
    s_.cols = {p_.n, std::max<Index>(p_.n, 1), col_step};
    s_.mc = s_.rows.step;
    s_.nc = s_.panel_cols = round_up(s_.cols.step, width_);
    s_.kc = std::max<Index>(p_.k, 1);
  }

  /// The `kc` with which the tile reads whole rows of a raw B, or 0 if the sweep is faster.
  constexpr Index raw_kc() const {
    return p_.m > tile_rows && b_col() == 1 ? unpacked_depth(p_, p_.m, b_row(), machine_) : 0;
  }

  /// Takes the sweep or the dot products in place of the register tile, where they are faster.
  constexpr void pick_streaming_kernel() {
    if (!raw_ || facts_.in_composite || few_rows_ ||
        (lowp_ && (format_.bits < 16 || is_q16() || s_.in_order)))
      return;
    const bool a_fits = a_col() == 1 ||  // else its rows are copied
                        volume(p_.k, std::min(p_.m, most_stream_rows)) <= 0x1p19;
    // Adding up the lanes of a dot product costs about what transposing 4 elements of B does.
    if (b_row() == 1 && (b_col() != 1 || p_.n == 1) && (!s_.in_order || p_.m <= 4) && a_fits &&
        p_.k >= 32 && p_.k / 4 >= p_.m) {
      pick_kernel(s_.in_order ? KernelKind::OrderedDot : KernelKind::Dot);
    } else if (b_col() == 1 && (lowp_ || !b_fits_l1()) && raw_kc() == 0) {
      pick_kernel(KernelKind::Sweep);
    }
  }

  constexpr bool sweeps() const { return s_.kernel->kind == KernelKind::Sweep; }

  /// For the kernels whose sums are staged. Those take a quarter of L2, and a block of B as much.
  constexpr void stream_through_stage() {
    const Index room = machine_.l2_bytes / 4;
    s_.mc = std::min(s_.mc, most_stream_rows);
    s_.nc = s_.k_parts > 1 ? p_.n : room / (bytes_ * s_.mc);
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
    if (is_q16() && !raw_ && p_.m <= s_.kernel.mr()) {
      s_.distance = tuning_.narrow_bytes_ahead / 2;
    } else if (is_q16()) {
      s_.kc = std::min(s_.kc, q16_depth(p_, machine_));
      s_.nc = q16_cols(p_, s_.kc, machine_);
    } else if (is_gguf(p_.type) && expands_) {
      s_.kc = std::min(s_.kc, super_block);
      s_.nc = 4 * lowp_width;
    } else if (raw_ || expands_) {  // a raw block is long in the direction in which B lies
      const Index deepest = expands_       ? elements / width_
                            : b_col() == 1 ? 128
                                           : elements / spare_columns;
      s_.kc = std::clamp<Index>(deepest, 1, s_.kc);
      s_.nc = std::min(s_.nc, elements / s_.kc);
    } else {  // several rows of tiles need their columns to stay, beside those that come next
      const bool passes_once = s_.mc <= s_.kernel.mr() || unpacks();
      s_.nc = passes_once ? s_.nc / 4 : elements / 2 / s_.kc;
      // However small they are, a model's weights come from memory.
      if (prefetches_all_of_b(machine_) && (unpacks() || (p_.m > 2 && p_.m <= 3 * tile_rows)))
        s_.distance =
            8 * (unpacks() ? tuning_.gguf_bytes_ahead : tuning_.narrow_bytes_ahead) / format_.bits;
    }
  }

  /// For the float tile, where it prefetches all of B.
  constexpr void stream_few_rows() {
    if (raw_) {
      // A lone tile waits on B, which comes faster from fewer rows at a time if they share pages.
      const bool shallow = p_.m <= tile_rows && p_.n * bytes_ < 4096;
      s_.kc = even_depth(tuning_.prefetching_kc_raw / (p_.m > narrow_tile_rows ? 1
                                                       : shallow               ? 8
                                                                               : 2));
      s_.nc = std::min(s_.nc, 24 * width_);
      s_.distance = tuning_.raw_panels_ahead * width_;
    } else if (p_.m <= tile_rows) {
      s_.distance = tuning_.packed_rows_ahead * width_;
    } else {  // each block is read several times, while the next one arrives
      s_.kc = even_depth(tuning_.prefetching_kc_packed);
      s_.nc = width_;
      s_.distance = s_.kc * width_;
    }
  }

  /// For the float tile, on any other CPU or B.
  constexpr void stream_through_tiles() {
    if (b_col() != 1 && raw_) {
      s_.packs_b = true;
      s_.nc = width_;
      s_.kc = std::clamp<Index>(machine_.l1_bytes / (2 * width_ * bytes_), 1, s_.kc);
      return;
    }
    if (const Index depth = raw_kc()) {
      s_.kc = even_depth(depth);
      s_.prefetches_b = true;
      s_.streams = s_.across == 1 && 2 * p_.n > b_row() ? tuning_.streams : 1;
      return;
    }
    const bool cached = b_stays_in_l2(p_, threads_, machine_);
    if (b_fits_l1() || (cached && p_.m < 4)) return;
    if (!cached && !raw_) {
      s_.kc = even_depth(tuning_.streamed_panel_bytes / (width_ * bytes_));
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
    s_.nc = (p_.m == tile_rows + 1 && cached) || p_.m <= wide_tile_rows ? wide_cols() : width_;
    s_.mc = std::min(s_.mc, most_stream_rows);
    s_.prefetches_b = p_.m > tile_rows || s_.streams > 1;
  }

  /// The columns of the wide tiles, which take up to three rows.
  constexpr Index wide_cols() const { return p_.m == 1 ? widest_tile() : 2 * width_; }
  constexpr Index widest_tile() const { return 8 * lanes_of(machine_.isa, bytes_); }

  /// The `kc` that cuts K evenly into the fewest blocks that are no deeper than `most`.
  constexpr Index even_depth(Index most) const {
    const Index k = std::max<Index>(p_.k, 1);
    return ceil_div(k, ceil_div(k, std::max<Index>(most, 1)));
  }

  /// The tasks for one item of the batch: a multiple of the threads, no more than the work is
  /// worth, and on two threads no more than `most`. More threads need finer tasks.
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
    if (sweeps() || raw_kc() > 0 || (raw_ && few_rows_)) {
      // Cutting a narrow B by columns leaves short runs of memory. Cutting K leaves sums to add.
      const Index parts = std::min(pieces, pieces_up_to(volume(p_.k) / volume(128, rows)));
      pieces =
          std::min(pieces, pieces_up_to(volume(p_.n, std::min<Index>(work_per_element, 4)) / 4096));
      const bool one_block =
          rows <= std::min(most_stream_rows, lowp_ ? most_prepared_rows() : rows);
      if (p_.batch == 1 && !s_.in_order && one_block && rows * p_.n <= Index{1} << 15 &&
          p_.k >= 64 * threads_ && (p_.n < 4096 * threads_ || parts >= pieces)) {
        s_.k_parts = parts;
        s_.kc = round_up(ceil_div(p_.k, parts), sweep_depth);
        return;
      }
    }
    if (rows <= wide_tile_rows && p_.n / widest_tile() >= pieces)
      s_.cols.align = std::max(s_.cols.align, widest_tile());
    const Index row_tiles = ceil_div(rows, tile_rows);
    if (rows <= p_.n || row_tiles < pieces)
      s_.across = std::clamp<Index>(ceil_div(p_.n, s_.cols.align), 1, pieces);
    s_.down = std::clamp<Index>(row_tiles, 1, pieces / s_.across);
  }

  bool few_rows_ = prefetches_for_few_rows(p_, threads_, machine_);
};

}  // namespace kdispatch::detail
