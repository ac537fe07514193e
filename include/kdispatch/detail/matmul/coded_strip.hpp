// Gives the coded kernels a strip of A's rows in the form that they multiply.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/matmul/coded_product.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

template <class A>
class CodedStrip {
 public:
  /// The most rows, so that a very deep strip stays within a few megabytes.
  static Index row_limit(const CodedKernels& kernels, const CodedLayout& layout) {
    return std::max<Index>((Index{3} << 20) / row_bytes(kernels, layout), 1);
  }

  CodedStrip(Carver& carver, const CodedKernels& kernels, const CodedLayout& layout,
             Matrix<const A> a, Index rows, Isa isa)
      : kernels_(kernels),
        k_(layout.k),
        run_(layout.run()),
        isa_(isa),
        in_place_(kernels.shift == nullptr && kernels.quantize == nullptr &&
                  kernels.a_bytes == sizeof(A) && a.col == 1 && layout.padded_k() == k_),
        row_bytes_(row_bytes(kernels, layout)),
        runs_(ceil_div(k_, run_)),
        rows_(rows),
        words_(carver.take<std::byte>(in_place_ ? 0 : (rows + 1) * row_bytes_)),
        line_(carver.take<A>(a.col != 1 ? k_ : 0)),
        summaries_(carver.take<RunSummary>(kernels.quantize != nullptr ? rows * runs_ : 0)),
        row_sums_(carver.take<std::uint32_t>(kernels.shift != nullptr ? rows : 0)) {}

  /// `shift` is taken off integers.
  Matrix<const std::byte> prepare(Matrix<const A> a, Index rows, int shift) const {
    if (in_place_)
      return {reinterpret_cast<const std::byte*>(a.data), a.row * Index{sizeof(A)}, sizeof(A)};
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < k_ && a.col != 1; ++i) line_[i] = a(row, i);
      prepare_row(a.col != 1 ? line_ : &a(row, 0), row, shift);
    }
    return {words_, row_bytes_, kernels_.a_bytes};
  }

  /// A row of ones, whose sums are those of B's columns.
  void append_ones(Index row) const {
    std::byte* const to = words_ + row * row_bytes_;
    std::memset(to, 0, row_bytes_);
    for (Index i = 0; i < k_; ++i) to[i * kernels_.a_bytes] = std::byte{1};
  }

  Matrix<const RunSummary> summaries(Index depth) const {
    if (kernels_.quantize == nullptr) return {};
    return {summaries_ + depth / run_ * rows_, 1, rows_};
  }
  std::uint32_t row_sum(Index row) const { return k_ > 0 ? row_sums_[row] : 0; }

 private:
  static Index row_bytes(const CodedKernels& kernels, const CodedLayout& layout) {
    // Whether integers take one byte or two may depend on their values, and the scratch must not.
    const Index bytes = std::is_integral_v<A> ? 2 : kernels.a_bytes;
    return padded_stride<std::byte>(round_up(layout.k, longest_run) * bytes);
  }

  void prepare_row(const A* from, Index row, [[maybe_unused]] int shift) const {
    std::byte* const to = words_ + row * row_bytes_;
    if constexpr (std::is_integral_v<A>) {
      constexpr int flip = std::is_signed_v<A> ? 128 : 0;
      row_sums_[row] =
          kernels_.shift(reinterpret_cast<const std::uint8_t*>(from), k_, flip, flip + shift, to);
      return;
    } else if constexpr (std::is_same_v<A, float>) {
      if (kernels_.quantize != nullptr)
        return kernels_.quantize(from, k_, run_, to, {summaries_ + row, 1, rows_});
    }
    if (kernels_.a_bytes == sizeof(A)) {
      std::memcpy(to, from, k_ * sizeof(A));
    } else if constexpr (Half<A>) {
      half_kernels<A>(isa_).widen({from, 0, 1}, {reinterpret_cast<float*>(to), 0, 1}, 1, k_);
    }
    std::memset(to + k_ * kernels_.a_bytes, 0, (runs_ * run_ - k_) * kernels_.a_bytes);
  }

  const CodedKernels& kernels_;
  Index k_;
  Index run_;
  Isa isa_;
  bool in_place_;
  Index row_bytes_;
  Index runs_;
  Index rows_;
  std::byte* words_;
  A* line_;
  RunSummary* summaries_;
  std::uint32_t* row_sums_;
};

}  // namespace kdispatch::detail
