// Turns a chunk of the coded kernels' sums into C.
#pragma once

#include <cstring>
#include <type_traits>

#include "kdispatch/detail/coded_kernels.hpp"
#include "kdispatch/detail/coded_product.hpp"
#include "kdispatch/detail/scratch.hpp"

namespace kdispatch::detail {

/// The zero points and scales of a chunk of columns, as the kernels apply them.
class Corrector {
 public:
  Corrector(Carver& carver, Index cols)
      : zero_points_(carver.take<std::uint32_t>(cols)),
        column_terms_(carver.take<std::uint32_t>(cols)),
        scales_(carver.take<float>(cols)) {}

  /// The kernel summed a * b, where the product needs (a + lead) * (b - zero point).
  /// `column_sum(j)` is the sum of b, and is needed only with a lead.
  template <class ColumnSum>
  Correction prepare(const IntegerScaling& scaling, Range cols, Index k, int lead, int code_offset,
                     bool to_float, const ColumnSum& column_sum) const {
    const Index count = cols.size();
    const Index padded = round_up(count, coded_width);
    std::fill_n(zero_points_, padded, 128 - code_offset);
    std::fill_n(column_terms_, padded, 0);
    std::fill_n(scales_, to_float ? padded : 0, 1.0F);
    for (Index j = 0; j < count && scaling.b_zero_points.data != nullptr; ++j)
      zero_points_[j] += scaling.b_zero_points(0, cols.begin + j);
    for (Index j = 0; j < count && scaling.scales.data != nullptr; ++j)
      scales_[j] = scaling.scales(0, cols.begin + j);
    for (Index j = 0; j < count && lead != 0 && k > 0; ++j)
      column_terms_[j] = lead * (column_sum(j) - static_cast<std::uint32_t>(k) * zero_points_[j]);
    return {zero_points_, column_terms_, to_float ? scales_ : nullptr};
  }

 private:
  std::uint32_t* zero_points_;
  std::uint32_t* column_terms_;
  float* scales_;
};

/// The kernels write contiguous rows. Any other row of C, and a strided bias, go through scratch.
template <class C>
class CodedOutput {
 public:
  CodedOutput(Carver& carver, const CodedKernels& kernels, Index cols)
      : kernels_(kernels), line_(carver.take<C>(cols)), bias_(carver.take<float>(cols)) {}

  void write(Matrix<float> sums, Index rows, Index cols, Epilogue<float> epilogue,
             Matrix<C> c) const {
    if (epilogue.bias.data != nullptr && epilogue.bias.col != 1) {
      for (Index j = 0; j < cols; ++j) bias_[j] = epilogue.bias(0, j);
      epilogue.bias = {bias_, 0, 1};
    }
    const bool staged = c.col != 1;
    for (Index row = 0; row < rows; ++row) {
      C* const to = staged ? line_ : &c(row, 0);
      for (Index j = 0; j < cols && staged && epilogue.beta != 0; ++j) line_[j] = c(row, j);
      if constexpr (std::is_integral_v<C>) {
        std::memcpy(to, &sums(row, 0), cols * sizeof(C));
      } else {
        kernels_.finish(&sums(row, 0), cols, epilogue, to);
      }
      for (Index j = 0; j < cols && staged; ++j) c(row, j) = line_[j];
    }
  }

 private:
  const CodedKernels& kernels_;
  C* line_;
  float* bias_;
};

}  // namespace kdispatch::detail
