// The sweep, for few rows against a row-major B. A few rows of B stay in registers while the rows
// of A and the sums pass, so B is read once, at an even pace, as a few long streams: what the
// hardware prefetcher serves best.
#ifndef KDISPATCH_SWEEP_INL
#define KDISPATCH_SWEEP_INL

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Adds to the sums. 6 x 2 vectors of B, 2 sums and a broadcast of A fill 15 of 16 registers; 6 x 4
/// fill 29 of 32.
template <int Depth, int Vectors, bool Edge, bool OneRow, class T, class B>
HWY_INLINE void sweep_columns(const B* b, Index b_step, Index edge, const T* a, Index rows, T* sums,
                              Index sums_row) {
  const Tag<T> d;
  Registers<Registers<Vec<T>, Vectors>, Depth> held;
  KDISPATCH_UNROLL
  for (int k = 0; k < Depth; ++k) {
    KDISPATCH_FOR_VECTORS {
      const B* const from = b + k * b_step + v * lanes<T>;
      held[k][v] = Edge ? load_edge_as(d, from, edge) : load_as<OneRow>(d, from);
      if constexpr (!OneRow) held[k][v] = in_register(held[k][v]);
    }
  }
  const T* const end = a + rows * sweep_depth;
  for (const T* from_a = a; from_a != end; from_a += sweep_depth, sums += sums_row) {
    Registers<Vec<T>, Vectors> sum;
    KDISPATCH_FOR_VECTORS {
      sum[v] = Edge ? load_edge(d, sums, edge) : hn::LoadU(d, sums + v * lanes<T>);
    }
    KDISPATCH_UNROLL
    for (int k = 0; k < Depth; ++k) {
      if (k > 0 && k % 2 == 0) limit_hoisting();
      KDISPATCH_FOR_VECTORS sum[v] = hn::MulAdd(splat(from_a[k]), held[k][v], sum[v]);
    }
    KDISPATCH_FOR_VECTORS {
      if constexpr (Edge) {
        store_edge(sum[v], d, sums, edge);
      } else {
        hn::StoreU(sum[v], d, sums + v * lanes<T>);
      }
    }
  }
}

/// Adds rows `first`, `first + apart`, ... of B.
template <class B, int Depth, class T>
HWY_INLINE void sweep_rows(const StreamBlock<T>& block, Index first, Index apart) {
  std::array<T, most_stream_rows * sweep_depth> a;
  const Index a_step = apart * block.a.col;
  for (Index row = 0; row < block.rows; ++row) {
    const T* const from = &block.a(row, first);
    if (a_step == 1) {
      std::memcpy(&a[row * sweep_depth], from, Depth * sizeof(T));
    } else {
      KDISPATCH_UNROLL
      for (int k = 0; k < Depth; ++k) a[row * sweep_depth + k] = from[k * a_step];
    }
  }
  const auto [sums, sums_row, unit] = block.sums;
  const B* const b = block.b.template as<B>().data + first * block.b.row;
  const Index b_step = apart * block.b.row;
  const Index rows = block.rows;
  const Index cols = block.cols;
  Index col = 0;
  // A single row needs no inner loop, and leaves more loads in flight.
  for (; rows == 1 && col + width<T> <= cols; col += width<T>) {
    sweep_columns<Depth, panel_vectors, false, true>(b + col, b_step, 0, a.data(), 1, sums + col,
                                                     sums_row);
  }
  for (; col + width<T> <= cols; col += width<T>) {
    sweep_columns<Depth, panel_vectors, false, false>(b + col, b_step, 0, a.data(), rows,
                                                      sums + col, sums_row);
  }
  for (; col < cols; col += lanes<T>) {
    sweep_columns<Depth, 1, true, false>(b + col, b_step, std::min(cols - col, lanes<T>), a.data(),
                                         rows, sums + col, sums_row);
  }
}

template <class T, class B = T>
void sweep(const StreamBlock<T>& block) {
  static_assert(find_kernel(KernelKind::Sweep, ElementType::F32, target_isa, {}).nr() ==
                width<float>);
  assert(block.b.col == 1 && block.rows <= most_stream_rows);
  const Index groups = block.depth / sweep_depth;
  for (Index group = 0; group < groups; ++group) {
    sweep_rows<B, sweep_depth>(block, block.in_order ? group * sweep_depth : group,
                               block.in_order ? 1 : groups);
  }
  for (Index k = groups * sweep_depth; k < block.depth; ++k) sweep_rows<B, 1>(block, k, 1);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
