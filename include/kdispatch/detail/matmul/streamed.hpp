// Path::Simd for matmul: few rows, or a small product. B is read once, in the order in which it
// lies in memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/detail/matmul/product.hpp"
#include "kdispatch/detail/matmul/staging.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/choice.hpp"

namespace kdispatch::detail {

enum class StreamOrder : std::uint8_t {
  Whole,      ///< B stays in L1: one call of the kernel
  ByPanels,   ///< packed B
  ByRows,     ///< row-major B, a few rows at a time
  ByColumns,  ///< column-major B, as dot products
  ByCopies,   ///< any other B, through a small packed block
};

template <class T>
StreamOrder stream_order(const Product<T>& product, const Machine& machine) {
  const bool fits_scratch = product.a.col == 1 ||  // else the rows of A are copied
                            product.k <= (Index{1} << 19) / std::min(product.m, most_stream_rows);
  // Adding up the lanes of a dot product costs about what transposing 4 elements of B does.
  if (product.b.row == 1 && (product.b.col != 1 || product.n == 1) && !product.packed() &&
      (!product.fixed_order || product.m <= 4) && fits_scratch &&
      product.k >= std::max<Index>(4 * product.m, 32)) {
    return StreamOrder::ByColumns;
  }
  if (product.b.col != 1) return StreamOrder::ByCopies;
  if (product.k * product.n <= machine.l1_bytes / Index{sizeof(T)}) return StreamOrder::Whole;
  return product.packed() ? StreamOrder::ByPanels : StreamOrder::ByRows;
}

/// With very few rows a sweep waits on memory, and streams that start far apart run longer.
template <class T>
bool sweeps_in_order(const Product<T>& product) {
  return product.fixed_order || product.m > 4;
}

/// One worker's share of the Simd path.
template <class T>
class Streamer {
 public:
  Streamer(Carver& carver, const MatmulKernels<T>& kernels, const Product<T>& whole,
           const Machine& machine)
      : kernels_(kernels),
        order_(stream_order(whole, machine)),
        l1_elements_(machine.l1_bytes / Index{sizeof(T)}),
        from_memory_(volume(whole.k, whole.n, sizeof(T)) > volume(machine.l3_bytes / 2)),
        stage_(carver, whole) {
    if (order_ == StreamOrder::ByColumns || order_ == StreamOrder::ByRows) {
      // The sums of a chunk of columns stay in L2, in rows that do not share cache sets.
      const Index rows = std::min(whole.m, most_stream_rows);
      const Index fitting = machine.l2_bytes / 4 / Index{sizeof(T)} / rows;
      chunk_ = round_up(ceil_div(whole.n, ceil_div(whole.n, fitting)), 64);
      sums_ = {nullptr, padded_stride<T>(chunk_), 1};
      sums_.data = carver.take<T>(rows * sums_.row);
    }
    if (order_ == StreamOrder::ByCopies) copy_ = carver.take<T>(l1_elements_);
    if (order_ == StreamOrder::ByColumns && whole.a.col != 1) {
      copy_ = carver.take<T>(std::min(whole.m, most_stream_rows) * whole.k);
    }
  }

  void run(const Product<T>& product) const {
    stage_.run(kernels_, product, [&](const Product<T>& staged) {
      for_each_range(staged.m, most_stream_rows, [&](Range rows) {
        const Product<T> part = staged.part(rows, {0, staged.n});
        switch (order_) {
          case StreamOrder::Whole: return kernels_.multiply(part.block(kernels_.panel_width));
          case StreamOrder::ByPanels: return by_panels(part);
          case StreamOrder::ByRows: return by_chunks(part, kernels_.sweep);
          case StreamOrder::ByColumns: return by_chunks(part, kernels_.dot);
          case StreamOrder::ByCopies: return by_copies(part);
        }
      });
    });
  }

 private:
  void by_panels(const Product<T>& product) const {
    const Index width = kernels_.panel_width;
    if (product.m < 4) return kernels_.multiply(product.block(width));
    if (product.m <= tile_rows && from_memory_) {
      // One stream cannot use the memory's bandwidth, so four panels advance together.
      return for_each_range(product.n, 4 * width, [&](Range cols) {
        const Product<T> part = product.part({0, product.m}, cols);
        for_each_range(part.k, 16, [&](Range ks) { kernels_.multiply(part.block(width, ks)); });
      });
    }
    // Seven rows end in a tile of three, which needs two panels to hide latency.
    for_each_range(product.n, product.m == tile_rows + 1 ? 2 * width : width, [&](Range cols) {
      Block<T> block = product.part({0, product.m}, cols).block(width);
      if (product.m > tile_rows && cols.end < product.n) {
        block.next = {product.b_from(0, cols.end).data, product.k * width / product.m};
      }
      kernels_.multiply(block);
    });
  }

  /// Takes the bare sums of each chunk of columns from `kernel`, and then applies the epilogue.
  void by_chunks(const Product<T>& product, void (*kernel)(const StreamBlock<T>&)) const {
    Matrix<const T> a = product.a;
    if (copy_ != nullptr) {
      kernels_.copy(a, {copy_, product.k, 1}, product.m, product.k);
      a = {copy_, product.k, 1};
    }
    for_each_range(product.n, chunk_, [&](Range cols) {
      const Product<T> part = product.part({0, product.m}, cols);
      if (order_ == StreamOrder::ByRows) std::fill_n(sums_.data, part.m * sums_.row, T{0});
      kernel({part.m, part.n, part.k, a, part.b, sums_, false,
              order_ == StreamOrder::ByRows ? sweeps_in_order(part) : part.fixed_order});
      kernels_.multiply(
          {.rows = part.m, .cols = part.n, .c = part.c, .start = sums_, .epilogue = part.epilogue});
    });
  }

  void by_copies(const Product<T>& product) const {
    const Index width = kernels_.panel_width;
    const Index depth = l1_elements_ / 2 / width;
    for_each_range(product.n, width, [&](Range cols) {
      const Product<T> part = product.part({0, product.m}, cols);
      for_each_range(part.k, depth, [&](Range ks) {
        Block<T> block = part.block(width, ks);
        kernels_.pack(part.b.from(ks.begin, 0), ks.size(), part.n, copy_, 0);
        block.b = {copy_, width, 0};
        kernels_.multiply(block);
      });
    });
  }

  const MatmulKernels<T>& kernels_;
  StreamOrder order_;
  Index l1_elements_;
  bool from_memory_;
  Stage<T> stage_;
  Index chunk_ = 0;
  Matrix<T> sums_{};
  T* copy_ = nullptr;
};

/// Cutting a narrow row-major B by columns would leave each worker short runs of memory.
constexpr bool gains_by_splitting_depth(Index m, Index n, Index k, int workers) {
  return workers > 1 && m <= most_stream_rows && n < Index{4096} * workers &&
         m * n <= Index{1} << 15 && k >= 64 * Index{workers};
}

template <class T>
bool splits_depth(const Batch<T>& batch, const Machine& machine, int workers) {
  const Product<T>& product = batch.first;
  return gains_by_splitting_depth(product.m, product.n, product.k, workers) && batch.count == 1 &&
         !product.fixed_order && !needs_staging(product) &&
         stream_order(product, machine) == StreamOrder::ByRows;
}

/// Each worker sweeps its own rows of B, and their sums are added afterwards.
template <class T>
void sweep_split(const MatmulKernels<T>& kernels, const Product<T>& product, Workers workers) {
  const Index stride = padded_stride<T>(product.n);
  const Index elements = product.m * stride;
  const Scratch scratch(workers.count, [&](Carver& carver) { return carver.take<T>(elements); });
  workers.run([&](int worker) {
    const Range ks = even_part(product.k, workers.count, worker, sweep_depth);
    std::fill_n(scratch[worker], elements, T{0});
    kernels.sweep({product.m,
                   product.n,
                   ks.size(),
                   product.a.from(0, ks.begin),
                   product.b.from(ks.begin, 0),
                   {scratch[worker], stride, 1},
                   false,
                   sweeps_in_order(product)});
  });
  const T one = 1;
  const Matrix<T> sums{scratch[0], stride, 1};
  kernels.sweep({1,
                 elements,
                 workers.count - 1,
                 {&one, 0, 0},
                 {scratch[1], scratch[1] - scratch[0], 1},
                 sums});
  kernels.multiply({.rows = product.m,
                    .cols = product.n,
                    .c = product.c,
                    .start = sums,
                    .epilogue = product.epilogue});
}

template <class T>
[[gnu::noinline]] void matmul_streamed(const Batch<T>& batch, const Machine& machine,
                                       Workers workers) {
  const MatmulKernels<T>& kernels = matmul_kernels<T>(machine.isa);
  if (splits_depth(batch, machine, workers.count))
    return sweep_split(kernels, batch.first, workers);

  // Columns are cut first, so that no two workers read the same part of B.
  const Product<T>& first = batch.first;
  const Index wanted = batch.count >= 4 * Index{workers.count} ? 1 : workers.count;
  const Index unit = std::max(kernels.panel_width, cache_line / Index{sizeof(T)});
  const Index col_units = ceil_div(first.n, unit);
  const Index row_units = ceil_div(first.m, tile_rows);
  const Index across = first.m > first.n && row_units >= wanted ? 1 : std::min(wanted, col_units);
  const Index down = std::min(wanted / across, row_units);

  const Index tasks = batch.count * down * across;
  workers = workers.at_most(tasks);
  const bool bare = tasks == batch.count && stream_order(first, machine) == StreamOrder::Whole &&
                    !needs_staging(first);
  if (bare) {
    return workers.run([&](int worker) {
      const Range items = even_part(batch.count, workers.count, worker);
      Block<T> block = batch[items.begin].block(kernels.panel_width);
      for (Index left = items.size(); kernels.multiply(block), --left > 0;) {
        block.a.data += batch.a_step;
        block.b.data += batch.b_step;
        block.c.data += batch.c_step;
        block.epilogue.residual.data += batch.residual_step;
      }
    });
  }
  const Scratch scratch(
      workers.count, [&](Carver& carver) { return Streamer<T>(carver, kernels, first, machine); });
  workers.for_each(tasks, [&](Index task, int worker) {
    const Index part = task % (down * across);
    scratch[worker].run(
        batch[task / (down * across)].part(even_part(first.m, down, part / across, tile_rows),
                                           even_part(first.n, across, part % across, unit)));
  });
}

}  // namespace kdispatch::detail
