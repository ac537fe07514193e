// Schedules a matmul on `Path::Tiled`. Given its blocks, this decides which side is packed, what is
// prefetched, and how each site is cut into tasks for the threads.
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
    // The blocks were sized for B as it is stored. Decoded to floats it must still fit L2, and a
    // tile that unpacks B needs that room for its sums.
    if (expands_ || unpacks()) s_.nc = s_.nc * format_.bits / 32;
    s_.packs_a = a_col() != 1 || load.lhs == SpecializationTensorConfig::LoadFlowOnly;
    s_.packs_b = raw_ && (load.rhs == SpecializationTensorConfig::LoadFlowOnly ||
                          !is_compact(facts_.b_aligned));
    s_.reserves_b = raw_ && !is_compact(false);
    s_.prefetches_a = !lowp_ && !s_.packs_a && p_.k >= 32 &&
                      volume(s_.rows.usual_size(), p_.k, bytes_) > volume(machine_.l2_bytes) / 4;
    s_.prefetches_a |= a_col() == 1 && !facts_.gathers_a && q16_b_is_resident(p_, machine_);
    s_.prefetches_b = !s_.packs_b;
    if (raw_ && !load.has_specialization() && s_.kc <= tuning_.prefetching_kc_raw &&
        prefetches_for_few_rows(p_, threads_, machine_)) {
      s_.packs_b = s_.reserves_b = s_.prefetches_a = s_.prefetches_b = false;
      s_.panel_cols = s_.nc;
      s_.distance = tuning_.raw_panels_ahead * width_;
    }
    if (threads_ > 1) cut_sites();
    // With few rows, B must arrive fast, so it is read as several streams. That needs contiguous
    // memory, which a block of a raw B is only if it has whole rows.
    const bool whole =
        !s_.packs_b && s_.across == 1 && 2 * std::min(s_.nc, s_.cols.usual_size()) > b_row();
    if (!lowp_ && s_.distance == 0 && (raw_ ? whole : s_.rows.usual_size() <= 16 * tile_rows))
      s_.streams = tuning_.streams;
    finish();
  }

 private:
  /// True if the blocks of a raw B are as compact and as aligned as packed ones, so that packing
  /// gains nothing. For few rows, misalignment costs less than packing.
  constexpr bool is_compact(bool aligned) const {
    aligned |= unpacked_depth(p_, s_.rows.usual_size(), b_row(), machine_) > 0;
    const Index room = aligned ? l2_capacity(machine_, p_.type) * bytes_ : machine_.l1_bytes;
    return b_col() == 1 && volume(magnitude(b_row()), s_.kc, bytes_) <= volume(room);
  }

  /// Cuts each site into tasks, so that a core that is slowed down holds up no other. More tasks
  /// balance better, but each reads its rows and columns again.
  constexpr void cut_sites() {
    const Index wanted = ceil_div(wanted_, s_.item_groups * s_.sites());
    const Index rows = s_.rows.usual_size();
    const Index cols = s_.cols.usual_size();
    const bool large = volume(rows, cols, p_.k) >= 0x1p28;
    // In low precision, each `mc` rows read all of B anyway, so they are cut apart for free. Tasks
    // side by side then share the prepared rows.
    const Index row_blocks = lowp_ && wanted > 1 ? ceil_div(rows, s_.mc) : 1;
    const double per_row = lowp_ ? 0 : cost_per_row(p_, tuning_) * (s_.prefetches_a ? 2 : 1);
    double least = std::numeric_limits<double>::infinity();
    for (Index down = 1; down == 1 || (!lowp_ && down <= wanted && down * tile_rows <= rows);
         down *= 2) {
      for (Index across = 1;
           across <= std::min(ceil_div(wanted, row_blocks * down), ceil_div(cols, width_));
           ++across) {
        const double pieces = volume(row_blocks, down, across);
        const double row_starts =
            (raw_ && b_col() == 1 ? pieces : 0) + volume(rows, across) / volume(p_.k + 1);
        const double work = volume(rows, cols) + cost_per_column(p_, tuning_) * volume(cols, down) +
                            per_row * volume(rows, across) + tuning_.row_start_cost * row_starts;
        const double cost = cost_of_pieces(work, pieces, threads_, large);
        if (cost >= least) continue;
        least = cost;
        s_.down = row_blocks * down;
        s_.across = across;
      }
    }
  }
};

}  // namespace kdispatch::detail
