// Prepares rows of A for the low-precision kernels.
//
// Those kernels broadcast 32-bit words from contiguous rows, in the form that their row of the
// table of micro-kernels names. So a block of rows is first rounded, shifted, widened or just
// copied into scratch. It is prepared for all of K at once, and then serves every column of B.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/matmul/product.hpp"

namespace kdispatch::detail {

/// Whether uint8 elements are all below 128, or int8 ones all from -64 to 63. Strided or very
/// short rows are not looked at.
inline bool has_seven_bits(const Product<float>& product) {
  constexpr Index word = sizeof(std::uint64_t);
  if (product.a.col != 1 || product.k < word) return false;
  for (Index row = 0; row < (product.a_step != 0 ? product.count : 1) * product.m; ++row) {
    const std::byte* const from =
        product.a.from(row % product.m, row / product.m * product.a_step).data;
    std::uint64_t seen = 0;
    for (Index at = 0; at < product.k; at += word) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, from + std::min(at, product.k - word), word);
      seen |= product.scaling.signed_a ? bits ^ (bits << 1) : bits;
    }
    if ((seen & 0x8080808080808080) != 0) return false;
  }
  return true;
}

/// A block of A's rows in scratch, in the form that the plan's kernel takes. It knows where the
/// parts lie in a buffer, and how to fill them.
class PreparedRows {
 public:
  PreparedRows(const Product<float>& whole, const MatmulSchedule& schedule,
               const LowpKernels& kernels, const PackedLayout& layout)
      : whole_(whole),
        kernels_(kernels),
        kind_(schedule.kernel->kind),
        form_(schedule.kernel->lhs),
        rows_(schedule.mc),
        run_(layout.run()) {
    if (!schedule.packs_a) return;
    const bool integers = kind_ == KernelKind::Integer;
    if (integers) {
      // With 16 bits the whole zero point can be taken off.
      const int middle = whole.scaling.signed_a ? 0 : form_ == LhsForm::SevenBits ? 64 : 128;
      shift_ = form_ == LhsForm::Shorts ? whole.scaling.a_zero_point : middle;
    }
    // Whether integers take one byte or two may depend on their values, and the scratch must not.
    row_bytes_ = padded_stride<std::byte>(round_up(whole.k, std::max(run_, longest_run)) *
                                          (integers ? 2 : element_bytes(form_)));
    row_buffer_at_ =
        kind_ == KernelKind::BlockScaled
            ? round_up(rows_ * digits_of(form_) * ceil_div(whole.k, layout.super_block_depth()) *
                           Index{sizeof(RoundedSuperBlock)},
                       cache_line)
            : (rows_ + 1) * row_bytes_;
    sums_at_ = row_buffer_at_ +
               round_up(whole.a.col != 1 || whole.narrows_a() ? whole.k * whole.a.element_bytes : 0,
                        cache_line);
    bytes_ = sums_at_ + rows_ * Index{sizeof(std::uint32_t)};
  }

  Index bytes() const { return bytes_; }

  /// What must be added to a prepared element of an integer A to give its value.
  int offset() const { return shift_ - whole_.scaling.a_zero_point; }

  /// Raw weights have no headers to give their columns' sums, so a row of ones makes them.
  bool appends_ones() const { return offset() != 0 && whole_.weights == nullptr; }

  Matrix<const std::byte> words(const std::byte* buffer) const {
    return {buffer, row_bytes_, element_bytes(form_)};
  }

  /// For an integer A, the sum of each prepared row.
  std::uint32_t* row_sums(std::byte* buffer) const {
    return reinterpret_cast<std::uint32_t*>(buffer + sums_at_);
  }

  /// In place of the words, for the block-scaled tile: a row for each digit of each row of A, and a
  /// column for each super-block.
  Matrix<RoundedSuperBlock> rounded(std::byte* buffer) const {
    return {reinterpret_cast<RoundedSuperBlock*>(buffer), 1, rows_ * digits_of(form_)};
  }

  void fill(AnyMatrix a, Range wanted, Index k, std::byte* buffer) const {
    const Index rows = wanted.size();
    const Index size = whole_.narrows_a() ? 2 : a.element_bytes;
    const Index prepared_size = element_bytes(form_);
    for (Index row = 0; row < rows; ++row) {
      const AnyMatrix source = a.from(whole_.row_of_a(wanted.begin + row), 0);
      if (whole_.a_rows != nullptr && row + 1 < rows && a.col == 1)  // gathered rows lie far apart
        prefetch_run(a.from(whole_.row_of_a(wanted.begin + row + 1), 0).data, k * a.element_bytes);
      const std::byte* from = source.data;
      if (whole_.narrows_a()) {
        from = buffer + row_buffer_at_;
        kernels_.narrow(source, {reinterpret_cast<bfloat16*>(buffer + row_buffer_at_), 0, 1}, 1, k);
      } else if (a.col != 1) {
        from = gather(from, a.col * size, k, size, buffer + row_buffer_at_);
      }
      if (kind_ == KernelKind::BlockScaled) {
        kernels_.round(reinterpret_cast<const float*>(from), k, run_, kernels_.code_offset,
                       rounded(buffer).from(row * digits_of(form_), 0));
        continue;
      }
      std::byte* const to = buffer + row * row_bytes_;
      if (kind_ == KernelKind::Integer) {
        const int flip = whole_.scaling.signed_a ? 128 : 0;
        row_sums(buffer)[row] =
            kernels_.shift(reinterpret_cast<const std::uint8_t*>(from), k, flip, flip + shift_, to);
        continue;
      }
      if (size == prepared_size) {
        std::memcpy(to, from, k * size);
      } else {
        kernels_.widen(Matrix<const std::byte>{from, 0, 1}, {reinterpret_cast<float*>(to), 0, 1}, 1,
                       k);
      }
      std::memset(to + k * prepared_size, 0, (round_up(k, run_) - k) * prepared_size);
    }
    if (!appends_ones()) return;
    std::byte* const ones = buffer + rows * row_bytes_;
    std::memset(ones, 0, row_bytes_);
    for (Index i = 0; i < k; ++i) ones[i * prepared_size] = std::byte{1};
  }

 private:
  static std::byte* gather(const std::byte* from, Index step, Index count, Index size,
                           std::byte* to) {
    const auto copy = [&](std::size_t bytes) {
      for (Index i = 0; i < count; ++i) std::memcpy(to + i * bytes, from + i * step, bytes);
    };
    size == 4 ? copy(4) : size == 2 ? copy(2) : copy(1);  // as constants, so that each is one move
    return to;
  }

  const Product<float>& whole_;
  const LowpKernels& kernels_;
  KernelKind kind_;
  LhsForm form_;
  Index rows_;
  Index run_;
  int shift_ = 0;
  Index row_bytes_ = 0;
  Index row_buffer_at_ = 0;
  Index sums_at_ = 0;
  Index bytes_ = 0;
};

}  // namespace kdispatch::detail
