// Turns a chunk of the coded kernels' sums into C.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/matmul/coded_product.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"

namespace kdispatch::detail {

/// The sums of B's columns, 16 at a time.
struct ColumnSums {
  const std::byte* first;
  Index step;
  int excess;  ///< by which each of their terms exceeds the code that the kernel multiplies
};

/// The zero points and scales of a chunk of columns, as the kernels apply them.
template <class C>
class Corrector {
 public:
  Corrector(Carver& carver, Index cols, int code_offset)
      : zero_points_(carver.take<std::uint32_t>(cols)),
        column_terms_(carver.take<std::uint32_t>(cols)),
        scales_(std::is_same_v<C, float> ? carver.take<float>(cols) : nullptr),
        middle_(128 - code_offset) {}

  /// The kernel summed a * b, where the product needs (a + lead) * (b - zero point). Only a lead
  /// needs the columns' sums.
  Correction prepare(const IntegerScaling& scaling, Range cols, Index k, int lead,
                     ColumnSums sums) const {
    for (Index first = 0; first < cols.size(); first += coded_width, sums.first += sums.step) {
      const Range real{cols.begin + first, std::min(cols.begin + first + coded_width, cols.end)};
      std::array<std::uint32_t, coded_width> terms{};
      if (lead != 0 && k > 0) std::memcpy(terms.data(), sums.first, sizeof(terms));
      auto zero_points = in_panel(scaling.b_zero_points, real, std::uint32_t{0});
      for (Index j = 0; j < coded_width; ++j) {
        zero_points[j] += middle_;
        terms[j] =
            lead * (terms[j] - static_cast<std::uint32_t>(k) * (zero_points[j] + sums.excess));
      }
      std::memcpy(zero_points_ + first, zero_points.data(), sizeof(zero_points));
      std::memcpy(column_terms_ + first, terms.data(), sizeof(terms));
      const auto scales = in_panel(scaling.scales, real, 1.0F);
      if (scales_ != nullptr) std::memcpy(scales_ + first, scales.data(), sizeof(scales));
    }
    return {zero_points_, column_terms_, scales_};
  }

 private:
  template <class T, class From>
  static std::array<T, coded_width> in_panel(Matrix<const From> row, Range cols, T otherwise) {
    std::array<T, coded_width> values;
    values.fill(otherwise);
    for (Index j = 0; j < cols.size() && row.data != nullptr; ++j)
      values[j] = static_cast<T>(+row(0, cols.begin + j));
    return values;
  }

  std::uint32_t* zero_points_;
  std::uint32_t* column_terms_;
  float* scales_;
  int middle_;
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
