// `Product` is a matmul once it has been checked, with its types erased. Every weight format and
// every path takes this one form, so the drivers are compiled once for each type of sum.
#pragma once

#include <cstdint>
#include <utility>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/kernels/gate.hpp"
#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/plan/matmul_schedule.hpp"

namespace kdispatch::detail {

/// What turns a product of integers into one of the numbers that they stand for.
struct IntegerScaling {
  bool signed_a = false;
  int a_zero_point = 0;
  Matrix<const std::int8_t> b_zero_points{};  ///< optional; one row
  Matrix<const float> scales{};               ///< optional; one row
  bool integer_c = false;                     ///< true if C's elements are really int32
};

template <class T>
struct Gate;

/// `count` times C = epilogue(A * B), with any strides. A stride along an extent of 1 is 1. `T` is
/// the type of the sums.
template <class T>
struct Product {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  AnyMatrix a{};
  AnyMatrix b{};      ///< if packed, its first panel, whose row stride is its width
  Index b_panel = 0;  ///< the distance between packed panels; 0 for a raw B
  Matrix<T> c{};
  Epilogue<T> epilogue{};

  Index count = 1;
  Index a_step = 0;
  Index b_step = 0;
  Index c_step = 0;
  Index residual_step = 0;

  ElementType type = element_type_of<T>;  ///< of B
  /// The packed matrix that holds B. It is null if B is raw, or is a convolution's packed filter.
  const PackedMatrix* weights = nullptr;
  LowpLookUp gguf_kernels = nullptr;  ///< as in `PackedMatrix`
  IntegerScaling scaling{};
  bool quantizes_a = false;

  /// These two apply only if `count` is 1 and the weights are packed.
  const Index* a_rows = nullptr;  ///< if set, the row of `a` for each of C
  const Gate<T>* gate = nullptr;

  Index row_of_a(Index row) const { return a_rows != nullptr ? a_rows[row] : row; }

  /// `type` must be theirs.
  void take_weights(const PackedMatrix& packed) {
    b = Matrix<const std::byte>{packed.data.get(), packed.width, 1};
    b.element_bytes = is_low_precision(type) ? 1 : sizeof(T);
    b_panel = is_low_precision(type) ? packed.panel_stride : packed.panel_stride / Index{sizeof(T)};
    weights = &packed;
    gguf_kernels = packed.gguf_kernels;
  }

  /// B from row `depth` and column `col` on. If it is packed, `col` starts a panel.
  AnyMatrix b_from(Index depth, Index col) const {
    return b_panel == 0 ? b.from(depth, col) : b.after(col / b.row * b_panel + depth * b.row);
  }

  /// True if floats in A are rounded to bfloat16.
  bool narrows_a() const { return quantizes_a && type == ElementType::BF16; }

  Product item(Index index) const {
    Product one = *this;
    one.a = a.after(index * a_step);
    one.b = b.after(index * b_step);
    one.c.data += index * c_step;
    one.epilogue.residual.data += index * residual_step;
    return one;
  }

  /// Becomes C' = B' * A', for a B of type `T` that is raw, or one panel.
  void transpose() {
    b_panel = 0;
    weights = nullptr;
    std::swap(m, n);
    std::swap(a_step, b_step);
    a = std::exchange(b, a.as<T>().transposed()).template as<T>().transposed();
    c = c.transposed();
    epilogue.residual = epilogue.residual.transposed();
    epilogue.bias = epilogue.bias.transposed();
  }

  void normalise() {
    if (k == 0 || epilogue.alpha == 0) drop_operands();
    if (count > 1 && b_step == 0) merge_rows();
  }

  MatmulProblem problem() const {
    const auto layout = [](const AnyMatrix& matrix) {
      return matrix.col == 1   ? Layout::RowMajor
             : matrix.row == 1 ? Layout::ColumnMajor
                               : Layout::Strided;
    };
    return {m,
            n,
            k,
            count,
            type,
            layout(a),
            b_panel != 0 ? Layout::Packed : layout(b),
            count > 1 && b_step == 0,
            quantizes_a};
  }

  /// With `fixed_order`, partial sums stay in C, which would overwrite a residual that is C.
  MatmulFacts facts(bool fixed_order) const {
    const auto starts = reinterpret_cast<std::uintptr_t>(b.data) | b.row * b.element_bytes;
    const bool reads_residual =
        epilogue.beta == 0 ||
        (epilogue.residual.has_strides_of(c) && !(fixed_order && epilogue.residual.data == c.data));
    return {.a_strides = {a.row, a.col},
            .b_strides = {b.row, b.col},
            .b_aligned = starts % cache_line == 0,
            .direct = gate == nullptr && c.col == 1 &&
                      (epilogue.bias.col == 0 || epilogue.bias.col == 1) && reads_residual,
            .real_a = a.element_bytes == sizeof(T) && !narrows_a(),
            .run = is_low_precision(type) ? layout().run() : 1,
            .gathers_a = a_rows != nullptr,
            .in_composite = gate != nullptr,
            .coarse = weights != nullptr && weights->coarse};
  }

  /// That of B, or that which a raw B of 16 bits or fewer would be packed in.
  PackedLayout layout() const {
    return weights != nullptr ? static_cast<PackedLayout>(*weights) : PackedLayout{type, k, n};
  }

 private:
  /// For a product without terms, which must not read A or B.
  void drop_operands() {
    k = b_panel = a_step = b_step = 0;
    epilogue.alpha = 1;
    a = b = Matrix<T>{c.data, 0, 1};  // anything that is safe to offset
    weights = nullptr;
    scaling.scales = {};
  }

  /// Turns a batch that shares its B into one tall product, where the rows of all items are evenly
  /// spaced.
  void merge_rows() {
    Matrix<const T>& residual = epilogue.residual;
    if (m == 1) {
      a.row = a_step;
      c.row = c_step;
      residual.row = residual_step;
    }
    if (a_step == m * a.row && c_step == m * c.row && residual_step == m * residual.row &&
        epilogue.bias.row == 0) {
      m *= std::exchange(count, 1);
    }
  }
};

/// Fuses a gated MLP's gate into the epilogue of its up projection. The gate's `product` has the
/// same A and C, and weights of the same layout. For each block of C the driver computes the gate
/// first, and `kernel` then multiplies its activation by the up projection's sums.
template <class T>
struct Gate {
  Product<T> product;
  GateKernel<T> kernel;
  const GatedMlpOptions* options;
};

}  // namespace kdispatch::detail
