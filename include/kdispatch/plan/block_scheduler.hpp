// Turns a matmul's tiling into a schedule for `Path::Tiled`.
#pragma once

#include <algorithm>
#include <limits>

#include "kdispatch/plan/matmul_scheduler.hpp"

namespace kdispatch::detail {

class BlockScheduler : public MatmulScheduler {
 public:
  using MatmulScheduler::MatmulScheduler;

  constexpr void block(const Blocking& blocking, LoadSpecializationConfig load) {
    static_cast<Blocking&>(s_) = blocking;
    // A sub-block's part of B must stay in L2 as floats too. A tile that unpacks B needs the room
    // for its sums instead.
    if (expands_ || unpacks()) s_.sub_cols = s_.sub_cols * format_.bits / 32;
    s_.packs_a = a_col() != 1 || load.lhs == SpecializationTensorConfig::LoadFlowOnly;
    s_.packs_b = raw_ && (load.rhs == SpecializationTensorConfig::LoadFlowOnly ||
                          !is_compact(facts_.b_aligned));
    s_.reserves_b = raw_ && !is_compact(false);
    s_.prefetches_a = !lowp_ && !s_.packs_a && p_.k >= 32 &&
                      volume(s_.rows.usual_size(), p_.k, bytes_) > volume(machine_.l2_bytes) / 4;
    s_.prefetches_b = !s_.packs_b;
    if (raw_ && !load.has_specialization() && s_.depth <= tuning_.prefetching_kc_raw &&
        has_few_rows(p_, threads_, machine_)) {
      s_.packs_b = s_.reserves_b = s_.prefetches_a = s_.prefetches_b = false;
      s_.panel_cols = s_.sub_cols;
      s_.distance = tuning_.raw_panels_ahead * width_;
    }
    if (threads_ > 1) cut_sites();
    // With few rows B must arrive fast. A raw one is a single run only if a block has whole rows.
    const bool whole =
        !s_.packs_b && s_.across == 1 && 2 * std::min(s_.sub_cols, s_.cols.usual_size()) > b_row();
    if (!lowp_ && s_.distance == 0 && (raw_ ? whole : s_.rows.usual_size() <= 16 * tile_rows))
      s_.streams = tuning_.streams;
    finish();
  }

 private:
  /// Whether the blocks of a raw B are as compact and as aligned as packed ones. For few rows
  /// the alignment costs less than packing.
  constexpr bool is_compact(bool aligned) const {
    aligned |= unpacked_depth(p_, s_.rows.usual_size(), b_row(), machine_) > 0;
    const Index room = aligned ? l2_capacity(machine_, p_.type) * bytes_ : machine_.l1_bytes;
    return b_col() == 1 && volume(magnitude(b_row()), s_.depth, bytes_) <= volume(room);
  }

  /// A site is offered in pieces, so that a core that is slowed down holds up no other.
  constexpr void cut_sites() {
    const Index wanted = ceil_div(wanted_, s_.item_groups * s_.sites());
    const Index rows = s_.rows.usual_size();
    const Index cols = s_.cols.usual_size();
    const bool large = volume(rows, cols, p_.k) >= 0x1p28;
    // A low-precision strip reads all of B anyway, and is prepared once for the pieces beside it.
    const Index strips = lowp_ && wanted > 1 ? ceil_div(rows, s_.sub_rows) : 1;
    const double per_row = lowp_ ? 0 : cost_per_row(p_, tuning_) * (s_.prefetches_a ? 2 : 1);
    double least = std::numeric_limits<double>::infinity();
    for (Index down = 1; down == 1 || (!lowp_ && down <= wanted && down * tile_rows <= rows);
         down *= 2) {
      for (Index across = 1;
           across <= std::min(ceil_div(wanted, strips * down), ceil_div(cols, width_)); ++across) {
        const double pieces = volume(strips, down, across);
        const double runs =
            (raw_ && b_col() == 1 ? pieces : 0) + volume(rows, across) / volume(p_.k + 1);
        const double work = volume(rows, cols) + cost_per_column(p_, tuning_) * volume(cols, down) +
                            per_row * volume(rows, across) + tuning_.row_start_cost * runs;
        const double cost = cost_of_pieces(work, pieces, threads_, large);
        if (cost >= least) continue;
        least = cost;
        s_.down = strips * down;
        s_.across = across;
      }
    }
  }
};

}  // namespace kdispatch::detail
