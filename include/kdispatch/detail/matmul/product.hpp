// A matmul once it has been checked: the form that every path takes.
#pragma once

#include "kdispatch/detail/base/matrix.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"

namespace kdispatch::detail {

/// C = epilogue(A * B), with any strides. A stride along an extent of 1 is 1.
template <class T>
struct Product {
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Matrix<const T> a{};
  Matrix<const T> b{};  ///< if packed, its first panel
  Index b_panel = 0;    ///< the distance between packed panels; 0 for a raw B
  Matrix<T> c{};
  Epilogue<T> epilogue{};
  /// Whether each sum must be one chain of multiply-adds, however K is cut.
  bool fixed_order = false;

  bool packed() const { return b_panel != 0; }

  /// B from row `depth` and column `col` on. If it is packed, `col` starts a panel.
  Matrix<const T> b_from(Index depth, Index col) const {
    if (!packed()) return b.from(depth, col);
    return {b.data + (col / b.row * b_panel + depth * b.row), b.row, 1};
  }

  Product part(Range rows, Range cols) const {
    return {rows.size(),
            cols.size(),
            k,
            a.from(rows.begin, 0),
            b_from(0, cols.begin),
            b_panel,
            c.from(rows.begin, cols.begin),
            epilogue.from(rows.begin, cols.begin),
            fixed_order};
  }

  /// C' = B' * A', for a raw B.
  Product transposed() const {
    Product turned{n,        m,          k, b.transposed(), a.transposed(), 0, c.transposed(),
                   epilogue, fixed_order};
    turned.epilogue.residual = epilogue.residual.transposed();
    turned.epilogue.bias = epilogue.bias.transposed();
    return turned;
  }

  /// The kernel's work for all of K, with B read where it lies.
  Block<T> block(Index panel_width) const {
    return {m, n, k, a, {b.data, b.row, packed() ? b_panel : panel_width}, c, {}, epilogue};
  }

  /// The same for the steps `ks` of K, which must come in order. C holds the sums in between.
  Block<T> block(Index panel_width, Range ks) const {
    Block<T> part = block(panel_width);
    part.depth = ks.size();
    part.a = a.from(0, ks.begin);
    part.b.data += ks.begin * b.row;
    if (fixed_order) {
      if (ks.begin > 0) part.start = c;
      if (ks.end < k) part.epilogue = {};
    } else {
      // Adding to C at the end of a tile hides the load's latency, and rounds less.
      if (ks.begin > 0) part.epilogue = {epilogue.alpha, 1, c, {}, epilogue.activation};
      if (ks.end < k) part.epilogue.activation = Activation::None;
    }
    return part;
  }
};

/// Products that differ only in where they lie.
template <class T>
struct Batch {
  Product<T> first{};
  Index count = 1;
  Index a_step = 0;
  Index b_step = 0;
  Index c_step = 0;
  Index residual_step = 0;

  Product<T> operator[](Index item) const {
    Product<T> product = first;
    product.a.data += item * a_step;
    product.b.data += item * b_step;
    product.c.data += item * c_step;
    product.epilogue.residual.data += item * residual_step;
    return product;
  }

  Batch transposed() const {
    return {first.transposed(), count, b_step, a_step, c_step, residual_step};
  }

  /// One tall product, where the items meet one B and their rows are evenly spaced.
  void merge_rows() {
    if (count <= 1 || b_step != 0) return;
    Matrix<const T>& residual = first.epilogue.residual;
    if (first.m == 1) {
      first.a.row = a_step;
      first.c.row = c_step;
      residual.row = residual_step;
    }
    if (a_step == first.m * first.a.row && c_step == first.m * first.c.row &&
        residual_step == first.m * residual.row && first.epilogue.bias.row == 0) {
      first.m *= count;
      count = 1;
    }
  }
};

/// With k = 0 or alpha = 0, A and B are never read.
template <class T>
void drop_unread_operands(Batch<T>& batch) {
  Product<T>& first = batch.first;
  if (first.k > 0 && first.epilogue.alpha != 0) return;
  first.k = 0;
  first.epilogue.alpha = 1;
  first.a = {first.c.data, 0, 1};  // anything that is safe to offset
  first.b = {first.c.data, 0, 1};
  first.b_panel = batch.a_step = batch.b_step = 0;
}

}  // namespace kdispatch::detail
