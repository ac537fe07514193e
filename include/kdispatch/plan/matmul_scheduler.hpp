// The base of the two schedulers, `BlockScheduler` and `StreamScheduler`. It picks the micro-kernel
// for the weights' format, and afterwards adjusts the blocks to what that kernel needs.
#pragma once

#include <algorithm>

#include "kdispatch/plan/matmul_schedule.hpp"
#include "kdispatch/plan/tile_model.hpp"

namespace kdispatch::detail {

/// True if quantized weights are decoded to floats a block at a time, for many rows to share.
/// Scaled weights round differently from scaled sums, so a fixed order rules that out, unless
/// it is the only way, as for GGUF's formats.
constexpr bool expands_weights(const MatmulProblem& problem, bool fixed_order) {
  return is_quantized(problem.type) && problem.type != ElementType::Q16 &&
         !problem.quantize_activations &&
         (is_gguf(problem.type) || (!fixed_order && problem.m > 2 * tile_rows));
}

/// True if it pays to look whether an integer A fits 7 bits: only where it would be widened. Raw
/// weights then need their columns' sums too, which few rows do not repay.
constexpr bool gains_from_seven_bits(const MatmulProblem& problem, const Machine& machine) {
  return (problem.b == Layout::Packed || problem.m > tile_rows) &&
         integer_kernel(machine.isa, machine.features)->lhs == LhsForm::Shorts;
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
        tuning_(machine.cpu->matmul),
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
    pick_tile();
    s_.items = p_.batch;
    s_.item_groups = std::clamp<Index>(p_.batch, 1, wanted_);
  }

 protected:
  constexpr Index a_col() const { return facts_.a_strides[1]; }
  constexpr Index b_row() const { return facts_.b_strides[0]; }
  constexpr Index b_col() const { return facts_.b_strides[1]; }
  constexpr bool b_fits_l1() const { return bytes_of_b(p_) <= volume(machine_.l1_bytes); }
  /// True if the tile unpacks B one super-block at a time, and so needs none of it to stay in L2.
  constexpr bool unpacks() const { return is_gguf(p_.type) && !expands_; }
  constexpr bool is_q16() const { return p_.type == ElementType::Q16; }
  constexpr bool quantizes() const {
    return is_quantized(p_.type) && !is_q16() && p_.quantize_activations;
  }

  /// In low precision, `mc` rows of A are prepared for all of K at once. They may take 3 MB.
  constexpr Index most_prepared_rows() const {
    if (is_q16()) return most_q16_rows(p_.k);
    const Index row_bytes =
        (p_.k + cache_line) * (quantizes() && s_.kernel->lhs != LhsForm::Digits ? 2 : 4);
    return std::clamp<Index>((Index{3} << 20) / row_bytes, 1, Index{96} * tile_rows);
  }

  constexpr void pick_kernel(KernelKind kind, LhsForm permitted = LhsForm::Floats) {
    s_.kernel = find_kernel(kind, p_.type, machine_.isa, machine_.features, permitted);
  }

  /// The register tile for these weights. The instruction for bfloat16 adds in an order of its own.
  constexpr void pick_tile() {
    if (!lowp_) return pick_kernel(KernelKind::Float);
    if (is_q16()) return void(s_.kernel = q16_kernel(machine_));
    if (p_.type == ElementType::I8)
      return pick_kernel(KernelKind::Integer,
                         facts_.seven_bits ? LhsForm::SevenBits : LhsForm::Bytes);
    if (quantizes())
      return pick_kernel(KernelKind::BlockScaled,
                         facts_.coarse ? LhsForm::Coarse : LhsForm::Rounded);
    if (expands_) return pick_kernel(KernelKind::Expanding);
    pick_kernel(KernelKind::Decoding,
                facts_.real_a || s_.in_order ? LhsForm::Floats : LhsForm::Bfloat16);
  }

  /// A block of K holds whole blocks of a low-precision tile.
  constexpr Index kc_multiple() const {
    if (is_q16()) return q16_block(p_.k);
    return is_gguf(p_.type) || quantizes() ? round_down(super_block, facts_.run)
                                           : std::max(longest_run, facts_.run);
  }

  /// Ends every schedule. Only the tiles for floats, doubles and `Q16` have an epilogue of their
  /// own, so the sums of all other kernels are staged.
  constexpr void finish() {
    if (lowp_) {
      s_.mc = std::min({s_.mc, s_.rows.usual_size() + tile_rows, most_prepared_rows()});
    }
    if (lowp_ && s_.has_tile()) {
      s_.packs_a |= s_.kernel->lhs != LhsForm::Floats || !facts_.real_a || a_col() != 1 ||
                    p_.k % facts_.run != 0;
      s_.packs_b = raw_ || expands_;
      s_.prefetches_b = !raw_ || is_q16();
      s_.stream_bytes_ahead = tuning_.stream_bytes_ahead;
      s_.kc = round_up(s_.kc, kc_multiple());
      s_.stage_step = s_.mc % s_.kernel.mr() == 0 ? s_.kernel.mr() : 1;
    }
    s_.packs_a |= facts_.gathers_a;
    s_.reserves_b |= s_.packs_b;
    if (p_.k == 0) s_.packs_a = s_.packs_b = s_.prefetches_b = false;
    if (lowp_ || s_.is_streamed()) {
      const Index cols = round_up(ceil_div(s_.cols.usual_size(), s_.across), s_.cols.align);
      const Index widest = std::min(s_.nc, max_panel_bytes / (bytes_ * s_.mc));
      const Index blocks = s_.k_parts > 1 ? 1 : ceil_div(cols, std::max(widest, width_));
      s_.stage_rows = is_q16() && facts_.direct ? 0 : s_.mc;
      s_.nc = s_.panel_cols = round_up(ceil_div(cols, blocks), std::max(width_, lowp_width));
    } else if (!facts_.direct) {
      s_.stage_rows = std::min<Index>(s_.rows.usual_size(), 32 * tile_rows);
      s_.panel_cols = std::min<Index>(s_.panel_cols, s_.stage_rows < 32 ? 2048 : 512);
      s_.nc = std::min(s_.nc, s_.panel_cols);
    }
  }

  const MatmulProblem& p_;
  const MatmulFacts& facts_;
  const Machine& machine_;
  const MatmulTuning& tuning_;
  MatmulSchedule& s_;
  Index threads_;
  Index wanted_;  ///< the tasks that the work is worth
  const Format& format_;
  bool lowp_;  ///< true for weights of 16 bits or fewer
  bool raw_;
  bool expands_;
  Index bytes_;  ///< of a sum
  Index width_;  ///< blocks of columns are multiples of this
};

}  // namespace kdispatch::detail
