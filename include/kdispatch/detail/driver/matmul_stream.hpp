// Path::Simd for matmul: few rows, or a small product. B is read once, in the order in which it
// lies in memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kdispatch/detail/driver/staging.hpp"
#include "kdispatch/detail/product.hpp"
#include "kdispatch/detail/scratch.hpp"
#include "kdispatch/detail/workers.hpp"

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
  // Adding up the lanes of a dot product costs about what transposing 4 elements of B does.
  if (product.b.row == 1 && (product.b.col != 1 || product.n == 1) && !product.packed() &&
      !product.one_chain && product.k >= std::max<Index>(4 * product.m, 32)) {
    return StreamOrder::ByColumns;
  }
  if (product.b.col != 1) return StreamOrder::ByCopies;
  if (product.k * product.n <= machine.l1_bytes / Index{sizeof(T)}) return StreamOrder::Whole;
  return product.packed() ? StreamOrder::ByPanels : StreamOrder::ByRows;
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
        stage_(carver, whole) {
    if (order_ == StreamOrder::ByColumns) {
      sums_ = carver.take<T>(row_group * dot_group);
      if (whole.a.col != 1) copy_ = carver.take<T>(l1_elements_);
    } else if (order_ == StreamOrder::ByCopies) {
      copy_ = carver.take<T>(l1_elements_);
    }
  }

  void run(const Product<T>& product) const {
    stage_.run(kernels_, product, [&](const Product<T>& staged) {
      for_each_range(staged.m, row_group, [&](Range rows) {
        const Product<T> part = staged.part(rows, {0, staged.n});
        switch (order_) {
          case StreamOrder::Whole: return kernels_.multiply(part.block(kernels_.panel_width));
          case StreamOrder::ByPanels: return by_panels(part);
          case StreamOrder::ByRows: return by_rows(part);
          case StreamOrder::ByColumns: return by_columns(part);
          case StreamOrder::ByCopies: return by_copies(part);
        }
      });
    });
  }

 private:
  static constexpr Index row_group = 48;
  static constexpr Index dot_group = 64;

  void by_panels(const Product<T>& product) const {
    const Index width = kernels_.panel_width;
    const Index step = product.m <= tile_rows ? TUNE(pw, 4) * width : width;
    for_each_range(product.n, step, [&](Range cols) {
      Block<T> block = product.part({0, product.m}, cols).block(width);
      if (TUNE(ppf, 1) && cols.end < product.n) {
        block.next = upcoming(product.b_from(0, cols.end).data,
                              ceil_div(std::min(step, product.n - cols.end), width),
                              product.k * width, product.b_panel);
      }
      kernels_.multiply(block);
    });
  }

  void by_rows(const Product<T>& product) const {
    const Index depth = TUNE(rd, 8);
    const Index step = TUNE(rc, 4096);
    for_each_range(product.n, step, [&](Range cols) {
      const Product<T> part = product.part({0, product.m}, cols);
      for_each_range(part.k, depth, [&](Range ks) {
        Block<T> block = part.block(kernels_.panel_width, ks);
        if (TUNE(rpf, 1) && ks.end < part.k) {
          block.next =
              upcoming(&part.b(ks.end, 0), std::min(depth, part.k - ks.end), part.n, part.b.row);
        }
        kernels_.multiply(block);
      });
    });
  }

  void by_columns(const Product<T>& product) const {
    // A's block stays in L1.
    const Index depth = std::max<Index>(round_down(l1_elements_ / TUNE(cd, 2) / product.m, 16), 16);
    const Matrix<T> sums{sums_, dot_group, 1};
    for_each_range(product.n, TUNE(cg, 64), [&](Range cols) {
      const Product<T> part = product.part({0, product.m}, cols);
      for_each_range(part.k, depth, [&](Range ks) {
        DotBlock<T> block{
            part.m, part.n,      ks.size(), part.a.from(0, ks.begin), part.b.from(ks.begin, 0),
            sums,   ks.begin > 0};
        if (copy_ != nullptr) {
          if (cols.begin == 0 || depth < part.k)
            kernels_.copy(block.a, {copy_, ks.size(), 1}, part.m, ks.size());
          block.a = {copy_, ks.size(), 1};
        }
        if (TUNE(cpf, 1)) {
          if (ks.end < part.k) {
            block.next =
                upcoming(&part.b(ks.end, 0), part.n, std::min(depth, part.k - ks.end), part.b.col);
          } else if (cols.end < product.n) {
            block.next = upcoming(&product.b(0, cols.end), std::min(part.n, product.n - cols.end),
                                  std::min(depth, part.k), part.b.col);
          }
        }
        kernels_.dot(block);
      });
      kernels_.multiply(
          {.rows = part.m, .cols = part.n, .c = part.c, .start = sums, .epilogue = part.epilogue});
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
  Stage<T> stage_;
  T* sums_ = nullptr;
  T* copy_ = nullptr;
};

template <class T>
[[gnu::noinline]] void stream_in_parts(const MatmulKernels<T>& kernels, const Batch<T>& batch,
                                       const Machine& machine, Workers workers) {
  // Columns are cut first, so that no two workers read the same part of B.
  const Product<T>& first = batch.first;
  const Index wanted = batch.count >= 4 * Index{workers.count} ? 1 : workers.count;
  const Index unit = std::max(kernels.panel_width, cache_line / Index{sizeof(T)});
  const Index col_units = ceil_div(first.n, unit);
  const Index row_units = ceil_div(first.m, tile_rows);
  const Index across = first.m > first.n && row_units >= wanted ? 1 : std::min(wanted, col_units);
  const Index down = std::min(wanted / across, row_units);
  const auto share = [](Index extent, Index step, Index parts, Index part) {
    const Range units = even_part(ceil_div(extent, step), parts, part);
    return Range{units.begin * step, std::min(units.end * step, extent)};
  };

  const Index tasks = batch.count * down * across;
  workers = workers.at_most(tasks);
  const bool bare = tasks == batch.count && stream_order(first, machine) == StreamOrder::Whole &&
                    !needs_staging(first);
  if (bare) {
    return workers.for_each(tasks, [&](Index item, int /*worker*/) {
      kernels.multiply(batch[item].block(kernels.panel_width));
    });
  }
  const Scratch scratch(
      workers.count, [&](Carver& carver) { return Streamer<T>(carver, kernels, first, machine); });
  workers.for_each(tasks, [&](Index task, int worker) {
    const Index part = task % (down * across);
    scratch[worker].run(
        batch[task / (down * across)].part(share(first.m, tile_rows, down, part / across),
                                           share(first.n, unit, across, part % across)));
  });
}

template <class T>
[[gnu::always_inline]] inline void matmul_streamed(const Batch<T>& batch, const Machine& machine,
                                                   Workers workers) {
  const MatmulKernels<T>& kernels = matmul_kernels<T>(machine.isa);
  const Product<T>& first = batch.first;
  // A tiny product takes less time than cutting it up would.
  if (batch.count == 1 && workers.count == 1 && !needs_staging(first) &&
      stream_order(first, machine) == StreamOrder::Whole) {
    return kernels.multiply(first.block(kernels.panel_width));
  }
  stream_in_parts(kernels, batch, machine, workers);
}

}  // namespace kdispatch::detail
