// One worker's share of a matmul against weights of 16 bits or fewer.
//
//   strip of A > chunk of columns > block of K > register tile
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/matmul/coded_output.hpp"
#include "kdispatch/detail/matmul/coded_schedule.hpp"
#include "kdispatch/detail/matmul/coded_strip.hpp"
#include "kdispatch/detail/matmul/product.hpp"

namespace kdispatch::detail {

template <class A, class B, class C>
class CodedWorker {
 public:
  using Operands = CodedProduct<A, B, C>;

  CodedWorker(Carver& carver, const Operands& whole, const CodedSchedule& schedule, Isa isa)
      : kernels_(schedule.kernels),
        layout_(schedule.layout),
        schedule_(schedule),
        isa_(isa),
        strip_(carver, kernels_, layout_, whole.a, schedule.rows, isa),
        corrector_(carver, std::is_integral_v<A> ? schedule.cols : 0, kernels_.code_offset),
        output_(carver, kernels_, schedule.cols),
        sums_{nullptr, padded_stride<float>(schedule.cols + spare_columns), 1} {
    sums_.data = carver.take<float>((schedule.rows + 1) * sums_.row);
    if (schedule.feed == Feed::Expanded || schedule.feed == Feed::Encoded)
      panels_ = carver.take<std::byte>(layout_in_scratch(schedule.depth, schedule.cols).bytes());
  }

  void run(const Operands& product, Range rows, Range cols) const {
    const int lead = schedule_.shift - product.scaling.a_zero_point;
    const bool sums_columns = lead != 0 && product.packed == nullptr;
    const Index strips = ceil_div(rows.size(), schedule_.rows);
    for (Index index = 0; index < strips; ++index) {
      const Range part =
          even_part(rows.size(), strips, index,
                    schedule_.rows % kernels_.rows_in_tile == 0 ? kernels_.rows_in_tile : 1);
      const Index top = rows.begin + part.begin;
      const Matrix<const std::byte> a =
          strip_.prepare(product.a.from(top, 0), product.k > 0 ? part.size() : 0, schedule_.shift);
      if (sums_columns) strip_.append_ones(part.size());
      for_each_range(cols.size(), schedule_.cols, [&](Range some) {
        const Range chunk{cols.begin + some.begin, cols.begin + some.end};
        sum(product, a, part.size() + (sums_columns ? 1 : 0), chunk);
        if constexpr (std::is_integral_v<A>) correct(product, part.size(), chunk, lead);
        output_.write(sums_, part.size(), chunk.size(), product.epilogue.from(0, chunk.begin),
                      product.c.from(top, chunk.begin));
      });
    }
  }

  /// With `splits_depth`: each worker sums its own rows of B, and then one of them finishes.
  void sum_rows_of_b(const Operands& product, Range ks) const {
    stream(product, strip_.prepare(product.a, product.m, 0), product.m, {0, product.n}, ks);
  }
  void add_sums_of(const CodedWorker& other, const Operands& product) const {
    for (Index row = 0; row < product.m; ++row)
      kernels_.finish(&other.sums_(row, 0), product.n, {.beta = 1}, &sums_(row, 0));
  }
  void write(const Operands& product) const {
    output_.write(sums_, product.m, product.n, product.epilogue, product.c);
  }

 private:
  void sum(const Operands& product, Matrix<const std::byte> a, Index rows, Range cols) const {
    if (product.k == 0) return void(std::fill_n(sums_.data, rows * sums_.row, 0.0F));
    if constexpr (Half<B>) {
      if (schedule_.feed == Feed::Streamed) return stream(product, a, rows, cols, {0, product.k});
    }
    for_each_range(layout_.padded_k(), schedule_.depth, [&](Range ks) {
      CodedBlock block{rows,    cols.size(), ks, a.from(0, ks.begin), strip_.summaries(ks.begin),
                       &layout_};
      block.sums = sums_;
      block.starts = ks.begin == 0;
      if (product.packed != nullptr) {
        block.b = product.packed->panel_of(cols.begin);
        block.ahead = distance_to_next(rows, cols, ks);
        if (schedule_.feed == Feed::Coded) return kernels_.multiply(block);
      }
      const CodedLayout copy =
          layout_in_scratch(std::min(ks.end, product.k) - ks.begin, cols.size());
      if constexpr (std::is_same_v<B, std::byte>) {
        kernels_.expand(block, copy, panels_);
      } else {
        encoder<B>(isa_)(product.b.from(ks.begin, cols.begin), copy, panels_);
      }
      block.ks = {0, copy.padded_k()};
      block.layout = &copy;
      block.b = panels_;
      block.ahead = 0;
      (schedule_.feed == Feed::Expanded ? kernels_.multiply_expanded : kernels_.multiply)(block);
    });
  }

  CodedLayout layout_in_scratch(Index depth, Index cols) const {
    if (schedule_.feed == Feed::Expanded)
      return {ElementType::F32, round_up(depth, layout_.run()), cols};
    return {layout_.type, depth, cols};
  }

  /// One row of tiles reads B as streams, and looks the further ahead the fewer they are. Several
  /// rows fetch the next block while they compute.
  Index distance_to_next(Index rows, Range cols, Range ks) const {
    if (rows <= kernels_.rows_in_tile)
      return rows == 1 && kernels_.expand == nullptr ? 256 : rows < 3 ? 1024 : 4096;
    const Index next_chunk = ceil_div(cols.size(), coded_width) * layout_.panel_bytes();
    return (ks.end < layout_.padded_k() ? layout_.group_at(ks.end)
                                        : next_chunk + layout_.group_at(0)) -
           layout_.group_at(ks.begin);
  }

  void stream(const Operands& product, Matrix<const std::byte> a, Index rows, Range cols,
              Range ks) const {
    const Matrix<const float> floats{reinterpret_cast<const float*>(a.data) + ks.begin,
                                     a.row / Index{sizeof(float)}, 1};
    const StreamBlock<float, B> block{
        rows,  cols.size(), ks.size(), floats, product.b.from(ks.begin, cols.begin),
        sums_, false,       rows > 4};
    if (product.b.row == 1) return half_kernels<B>(isa_).dot(block);
    std::fill_n(sums_.data, rows * sums_.row, 0.0F);
    half_kernels<B>(isa_).sweep(block);
  }

  void correct(const Operands& product, Index rows, Range cols, int lead) const {
    // The sums of B's columns are in the headers of packed panels, or else follow those of A's
    // rows.
    ColumnSums column_sums{reinterpret_cast<const std::byte*>(&sums_(rows, 0)), group_bytes, 0};
    if (product.packed != nullptr && product.k > 0)
      column_sums = {product.packed->panel_of(cols.begin), layout_.panel_bytes(),
                     kernels_.code_offset};
    const Correction correction =
        corrector_.prepare(product.scaling, cols, product.k, lead, column_sums);
    for (Index row = 0; row < rows; ++row)
      kernels_.correct(&sums_(row, 0), cols.size(), strip_.row_sum(row), correction);
  }

  const CodedKernels& kernels_;
  const CodedLayout& layout_;
  const CodedSchedule& schedule_;
  Isa isa_;
  CodedStrip<A> strip_;
  Corrector<C> corrector_;
  CodedOutput<C> output_;
  Matrix<float> sums_;
  std::byte* panels_ = nullptr;
};

}  // namespace kdispatch::detail
