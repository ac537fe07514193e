// Picks a native matmul's kernel, blocks and tasks, for every weight format.
#pragma once

#include <algorithm>
#include <limits>

#include "kdispatch/plan/matmul_schedule.hpp"
#include "kdispatch/plan/tile_model.hpp"

namespace kdispatch::detail {

/// Whether quantized weights are decoded to floats a block at a time, for many rows to share.
/// Scaled weights round differently from scaled sums, so a fixed order rules that out.
constexpr bool expands_weights(const MatmulProblem& problem, bool fixed_order) {
  return is_quantized(problem.type) && !problem.quantize_activations && !fixed_order &&
         problem.m > 2 * tile_rows;
}

/// Raw weights would need their columns' sums for a shifted A, which few rows do not repay.
constexpr bool gains_from_seven_bits(const MatmulProblem& problem) {
  return problem.b == Layout::Packed || problem.m > tile_rows;
}

class MatmulScheduler {
 public:
  /// `shares` has the threads that compute, and the tasks that the work is worth.
  constexpr MatmulScheduler(const MatmulProblem& problem, const MatmulFacts& facts,
                            bool fixed_order, const Machine& machine, const Plan& shares,
                            MatmulSchedule& schedule)
      : p_(problem),
        facts_(facts),
        machine_(machine),
        s_(schedule),
        threads_(shares.threads),
        wanted_(shares.tasks),
        format_(format_of(problem.type)),
        lowp_(is_low_precision(problem.type)),
        raw_(problem.b != Layout::Packed),
        expands_(expands_weights(problem, fixed_order)),
        bytes_(accumulator_bytes(problem.type)),
        width_(tile_width(machine.isa, problem.type)) {
    s_.in_order = fixed_order;
    s_.items = p_.batch;
    s_.item_groups = std::clamp<Index>(p_.batch, 1, wanted_);
  }

  /// `Path::Simd`: few rows, or a small product. B is read once, in the order in which it lies.
  constexpr void stream() {
    const Index all = std::max<Index>(p_.n, 1);
    s_.rows = {p_.m, std::max<Index>(p_.m, 1), tile_rows};
    s_.cols = {p_.n, all, std::max(width_, lowp_width)};
    s_.sub_rows = s_.rows.step;
    s_.sub_cols = round_up(all, width_);
    s_.depth = std::max<Index>(p_.k, 1);
    s_.kernel = stream_kernel();
    if (threads_ > 1) cut_stream();
    if (lowp_ || s_.kernel != MatmulKernel::Tile) {
      stream_through_stage();
    } else {
      stream_through_tiles();
    }
    s_.panel_cols = s_.sub_cols;
    finish();
  }

  /// `Path::Tiled`.
  constexpr void block(const Blocking& blocking, LoadSpecializationConfig load) {
    static_cast<Blocking&>(s_) = blocking;
    // A sub-block's part of B must stay in L2 as floats too.
    if (expands_) s_.sub_cols = s_.sub_cols * format_.bits / 32;
    s_.packs_a = a_col() != 1 || load.lhs == SpecializationTensorConfig::LoadFlowOnly;
    s_.packs_b = raw_ && (load.rhs == SpecializationTensorConfig::LoadFlowOnly ||
                          !is_compact(facts_.b_aligned));
    s_.reserves_b = raw_ && !is_compact(false);
    s_.prefetches_a = !lowp_ && !s_.packs_a && p_.k >= 32 &&
                      volume(s_.rows.usual_size(), p_.k, bytes_) > volume(machine_.l2_bytes);
    s_.prefetches_b = !s_.packs_b;
    if (threads_ > 1) cut_sites();
    finish();
  }

 private:
  constexpr Index a_col() const { return facts_.a_strides[1]; }
  constexpr Index b_row() const { return facts_.b_strides[0]; }
  constexpr Index b_col() const { return facts_.b_strides[1]; }
  constexpr double b_bytes() const { return volume(p_.k, p_.n, format_.bits) / 8; }
  constexpr bool b_fits_l1() const { return b_bytes() <= volume(machine_.l1_bytes); }
  constexpr int lowp_rows() const {
    return lowp_tile_rows(machine_.isa, format_.code == CodeKind::Integer);
  }

  /// A low-precision strip is prepared for all of K, and stays within a few megabytes.
  constexpr Index most_strip_rows() const {
    const Index row_bytes = (p_.k + cache_line) * (lhs_form() == LhsForm::Quantized ? 2 : 4);
    return std::clamp<Index>((Index{3} << 20) / row_bytes, 1, Index{96} * tile_rows);
  }

  /// Whether the blocks of a raw B are as compact and as aligned as packed ones.
  constexpr bool is_compact(bool aligned) const {
    const Index room = aligned ? l2_capacity(machine_, p_.type) * bytes_ : machine_.l1_bytes;
    return b_col() == 1 && volume(magnitude(b_row()), s_.depth, bytes_) <= volume(room);
  }

  constexpr MatmulKernel stream_kernel() const {
    if (!raw_ || format_.code == CodeKind::Integer || (lowp_ && s_.in_order))
      return MatmulKernel::Tile;
    const bool a_fits = a_col() == 1 ||  // else its rows are copied
                        volume(p_.k, std::min(p_.m, most_stream_rows)) <= 0x1p19;
    // Adding up the lanes of a dot product costs about what transposing 4 elements of B does.
    if (b_row() == 1 && (b_col() != 1 || p_.n == 1) && (!s_.in_order || p_.m <= 4) && a_fits &&
        p_.k >= 32 && p_.k / 4 >= p_.m) {
      return MatmulKernel::Dot;
    }
    return b_col() != 1 || (!lowp_ && b_fits_l1()) ? MatmulKernel::Tile : MatmulKernel::Sweep;
  }

  /// The sums of some columns stay in L2, and as much again of B.
  constexpr void stream_through_stage() {
    const Index room = machine_.l2_bytes / 4;
    s_.sub_rows = std::min(s_.sub_rows, most_stream_rows);
    s_.sub_cols = s_.depth_parts > 1 ? p_.n : room / (bytes_ * s_.sub_rows);
    if (s_.kernel != MatmulKernel::Tile) {
      s_.packs_a = !facts_.real_a || (s_.kernel == MatmulKernel::Dot && a_col() != 1);
      // With very few rows a sweep waits on memory, and streams that start far apart run longer.
      s_.in_order |= s_.kernel == MatmulKernel::Sweep && p_.m > 4;
      return;
    }
    const Index elements = 8 * room / (expands_ ? 32 : format_.bits);
    if (raw_ || expands_) {  // a raw block is long in the direction in which B lies
      const Index deepest = expands_       ? elements / width_
                            : b_col() == 1 ? 128
                                           : elements / spare_columns;
      s_.depth = std::clamp<Index>(deepest, 1, s_.depth);
      s_.sub_cols = std::min(s_.sub_cols, elements / s_.depth);
    } else {  // several rows of tiles need their columns to stay, beside those that come next
      s_.sub_cols = s_.sub_rows <= lowp_rows() ? s_.sub_cols / 4 : elements / 2 / s_.depth;
    }
  }

  constexpr void stream_through_tiles() {
    if (b_col() != 1 && raw_) {
      s_.packs_b = true;
      s_.sub_cols = width_;
      s_.depth = std::clamp<Index>(machine_.l1_bytes / (2 * width_ * bytes_), 1, s_.depth);
    } else if (p_.m < 4 || b_fits_l1()) {
      return;
    } else if (p_.m <= tile_rows && b_bytes() > volume(machine_.l3_bytes / 2)) {
      // One stream cannot use the memory's bandwidth, so four panels advance together.
      s_.sub_cols = 4 * width_;
      s_.depth = 16;
    } else {
      // Seven rows end in a tile of three, which needs two panels to hide latency.
      s_.sub_cols = p_.m == tile_rows + 1 ? 2 * width_ : width_;
      s_.sub_rows = std::min(s_.sub_rows, most_stream_rows);
      s_.prefetches_b = p_.m > tile_rows;
    }
  }

  /// A multiple of the threads, up to `most` and to what is wanted of one item.
  constexpr Index pieces_up_to(double most) const {
    const Index wanted = ceil_div(wanted_, s_.item_groups);
    if (p_.batch >= 4 * threads_) return wanted;
    if (b_bytes() >= 0x1p25) most = std::max(most, volume(least_pieces, threads_));
    return threads_ *
           static_cast<Index>(std::max(std::min(most, volume(wanted)) / volume(threads_), 1.0));
  }

  /// Columns are cut first, so that no two tasks read the same part of B. Each starts its streams
  /// anew, so they must be long, unless the rows give it more to compute.
  constexpr void cut_stream() {
    const Index rows = s_.rows.usual_size();
    const Index work_per_element = ceil_div(rows, 4);
    Index pieces = pieces_up_to(b_bytes() * volume(work_per_element) / (lowp_ ? 0x1p20 : 0x1p19));
    if (s_.kernel == MatmulKernel::Sweep) {
      // Cutting a narrow row-major B by columns leaves short runs of memory. Cutting K leaves sums
      // to add.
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
    // The tiles for one or two rows are up to 8 vectors wide.
    const Index widest = 8 * lanes_of(machine_.isa, bytes_);
    if (rows <= 3 && p_.n / widest >= pieces) s_.cols.align = std::max(s_.cols.align, widest);
    const Index row_units = ceil_div(rows, tile_rows);
    if (rows <= p_.n || row_units < pieces)
      s_.across = std::clamp<Index>(ceil_div(p_.n, s_.cols.align), 1, pieces);
    s_.down = std::clamp<Index>(row_units, 1, pieces / s_.across);
  }

  /// A site is offered in pieces, so that a core that is slowed down holds up no other.
  constexpr void cut_sites() {
    const Index wanted = ceil_div(wanted_, s_.item_groups * s_.sites());
    const Index rows = s_.rows.usual_size();
    const Index cols = s_.cols.usual_size();
    const bool large = volume(rows, cols, p_.k) >= 0x1p28;
    // A low-precision strip reads all of B anyway, and is prepared once for the pieces beside it.
    const Index strips = lowp_ && wanted > 1 ? ceil_div(rows, s_.sub_rows) : 1;
    const double per_row = lowp_ ? 0 : cost_per_row(p_) * (s_.prefetches_a ? 2 : 1);
    constexpr double per_run = 1500;  // of a raw B or of C: the wait for its first cache lines
    double least = std::numeric_limits<double>::infinity();
    for (Index down = 1; down == 1 || (!lowp_ && down <= wanted && down * tile_rows <= rows);
         down *= 2) {
      for (Index across = 1;
           across <= std::min(ceil_div(wanted, strips * down), ceil_div(cols, width_)); ++across) {
        const double pieces = volume(strips, down, across);
        const double runs =
            (raw_ && b_col() == 1 ? pieces : 0) + volume(rows, across) / volume(p_.k + 1);
        const double work = volume(rows, cols) + cost_per_column(p_) * volume(cols, down) +
                            per_row * volume(rows, across) + per_run * runs;
        const double cost = cost_of_pieces(work, pieces, large);
        if (cost >= least) continue;
        least = cost;
        s_.down = strips * down;
        s_.across = across;
      }
    }
  }

  constexpr LhsForm lhs_form() const {
    if (format_.header == HeaderKind::ColumnSums)
      return facts_.seven_bits ? LhsForm::SevenBits : LhsForm::Integer;
    if (format_.header == HeaderKind::Scales && p_.quantize_activations) return LhsForm::Quantized;
    const bool pairs =
        format_.code == CodeKind::Bfloat16 && !facts_.real_a && s_.kernel == MatmulKernel::Tile;
    return pairs ? LhsForm::Bfloat16 : LhsForm::Real;
  }

  /// Only the tile for floats and doubles has an epilogue of its own. Other sums are staged.
  constexpr void finish() {
    if (lowp_) {
      s_.lhs = lhs_form();
      s_.sub_rows = std::min({s_.sub_rows, s_.rows.usual_size() + tile_rows, most_strip_rows()});
    }
    if (lowp_ && s_.kernel == MatmulKernel::Tile) {
      s_.packs_a |=
          s_.lhs != LhsForm::Real || !facts_.real_a || a_col() != 1 || p_.k % facts_.run != 0;
      s_.packs_b = raw_ || expands_;
      s_.prefetches_b = !raw_;
      s_.depth = round_up(s_.depth, longest_run);
      s_.band_step = s_.sub_rows % lowp_rows() == 0 ? lowp_rows() : 1;
    }
    s_.reserves_b |= s_.packs_b;
    if (p_.k == 0) s_.packs_a = s_.packs_b = s_.prefetches_b = false;
    if (lowp_ || s_.kernel != MatmulKernel::Tile) {
      const Index cols = round_up(ceil_div(s_.cols.usual_size(), s_.across), s_.cols.align);
      const Index widest = std::min(s_.sub_cols, max_panel_bytes / (bytes_ * s_.sub_rows));
      const Index chunks = s_.depth_parts > 1 ? 1 : ceil_div(cols, std::max(widest, width_));
      s_.stage_rows = s_.sub_rows;
      s_.sub_cols = s_.panel_cols = round_up(ceil_div(cols, chunks), std::max(width_, lowp_width));
    } else if (!facts_.direct) {
      s_.stage_rows = std::min<Index>(s_.rows.usual_size(), 32 * tile_rows);
      s_.panel_cols = std::min<Index>(s_.panel_cols, s_.stage_rows < 32 ? 2048 : 512);
      s_.sub_cols = std::min(s_.sub_cols, s_.panel_cols);
    }
  }

  const MatmulProblem& p_;
  const MatmulFacts& facts_;
  const Machine& machine_;
  MatmulSchedule& s_;
  Index threads_;
  Index wanted_;
  const Format& format_;
  bool lowp_;
  bool raw_;
  bool expands_;
  Index bytes_;  ///< of a sum
  Index width_;
};

}  // namespace kdispatch::detail
