// One worker's share of a matmul against weights of 16 bits or fewer.
//
//   strip of A > chunk of columns > block of K > register tile
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/common/coded_elements.hpp"
#include "kdispatch/detail/driver/coded_output.hpp"
#include "kdispatch/detail/driver/coded_strip.hpp"
#include "kdispatch/detail/product.hpp"

namespace kdispatch::detail {

/// How the kernel meets B.
enum class Feed : std::uint8_t {
  Coded,     ///< packed or quantized weights, where they lie
  Expanded,  ///< quantized weights, decoded to floats a block at a time
  Encoded,   ///< raw weights, coded a block at a time
  Streamed,  ///< raw 16-bit weights, where they lie
};

/// The extents of a worker's blocks.
struct CodedSteps {
  Index rows;
  Index cols;   ///< whole panels
  Index depth;  ///< whole runs
  Feed feed;
  int shift = 0;  ///< what is taken off an integer A
};

template <class A, class B, class C>
class CodedWorker {
 public:
  using Operands = CodedProduct<A, B, C>;

  CodedWorker(Carver& carver, const CodedKernels& kernels, const Operands& whole,
              const CodedLayout& layout, const CodedSteps& steps, Isa isa)
      : kernels_(kernels),
        layout_(layout),
        steps_(steps),
        isa_(isa),
        strip_(carver, kernels, layout, whole.a, steps.rows, isa),
        corrector_(carver, std::is_integral_v<A> ? steps.cols : 0),
        output_(carver, kernels, steps.cols),
        sums_{nullptr, spread<float>(steps.cols + spare_columns), 1} {
    sums_.data = carver.take<float>((steps.rows + 1) * sums_.row);
    if (steps.feed == Feed::Expanded || steps.feed == Feed::Encoded)
      panels_ = carver.take<std::byte>(layout_in_scratch(steps.depth, steps.cols).bytes());
  }

  void run(const Operands& product, Range rows, Range cols) const {
    const int lead = steps_.shift - product.scaling.a_zero_point;
    const bool sums_columns = lead != 0 && product.packed == nullptr;
    const Index strips = ceil_div(rows.size(), steps_.rows);
    for (Index index = 0; index < strips; ++index) {
      const Range part = even_part(rows.size(), strips, index,
                                   steps_.rows % kernels_.tile_rows == 0 ? kernels_.tile_rows : 1);
      const Index top = rows.begin + part.begin;
      const Matrix<const std::byte> a =
          strip_.prepare(product.a.from(top, 0), product.k > 0 ? part.size() : 0, steps_.shift);
      if (sums_columns) strip_.append_ones(part.size());
      for_each_range(cols.size(), steps_.cols, [&](Range some) {
        const Range chunk{cols.begin + some.begin, cols.begin + some.end};
        sum(product, a, part.size() + (sums_columns ? 1 : 0), chunk);
        if constexpr (std::is_integral_v<A>) correct(product, part.size(), chunk, lead);
        output_.write(sums_, part.size(), chunk.size(), product.epilogue.from(0, chunk.begin),
                      product.c.from(top, chunk.begin));
      });
    }
  }

 private:
  void sum(const Operands& product, Matrix<const std::byte> a, Index rows, Range cols) const {
    if (product.k == 0) return void(std::fill_n(sums_.data, rows * sums_.row, 0.0F));
    if constexpr (Half<B>) {
      if (steps_.feed == Feed::Streamed) return stream(product, a, rows, cols);
    }
    for_each_range(layout_.padded_k(), steps_.depth, [&](Range ks) {
      CodedBlock block{rows,    cols.size(), ks, a.from(0, ks.begin), strip_.summaries(ks.begin),
                       &layout_};
      block.sums = sums_;
      block.starts = ks.begin == 0;
      if (product.packed != nullptr) {
        block.b = product.packed->panel_of(cols.begin);
        block.ahead = distance_to_next(rows, cols, ks);
        if (steps_.feed == Feed::Coded) return kernels_.multiply(block);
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
      (steps_.feed == Feed::Expanded ? kernels_.multiply_expanded : kernels_.multiply)(block);
    });
  }

  CodedLayout layout_in_scratch(Index depth, Index cols) const {
    if (steps_.feed == Feed::Expanded)
      return {ElementType::F32, round_up(depth, layout_.run()), cols};
    return {layout_.type, depth, cols};
  }

  /// One row of tiles reads B as streams, and looks the further ahead the fewer they are. Several
  /// rows fetch the next block while they compute.
  Index distance_to_next(Index rows, Range cols, Range ks) const {
    if (rows <= kernels_.tile_rows)
      return rows == 1 && kernels_.expand == nullptr ? 256 : rows < 3 ? 1024 : 4096;
    const Index next_chunk = ceil_div(cols.size(), coded_width) * layout_.panel_bytes();
    return (ks.end < layout_.padded_k() ? layout_.group_at(ks.end)
                                        : next_chunk + layout_.group_at(0)) -
           layout_.group_at(ks.begin);
  }

  void stream(const Operands& product, Matrix<const std::byte> a, Index rows, Range cols) const {
    const Matrix<const float> floats{reinterpret_cast<const float*>(a.data),
                                     a.row / Index{sizeof(float)}, 1};
    const StreamBlock<float, B> block{
        rows,  cols.size(), product.k, floats, product.b.from(0, cols.begin),
        sums_, false,       rows > 4};
    if (product.b.row == 1) return half_kernels<B>(isa_).dot(block);
    std::fill_n(sums_.data, rows * sums_.row, 0.0F);
    half_kernels<B>(isa_).sweep(block);
  }

  void correct(const Operands& product, Index rows, Range cols, int lead) const {
    const auto column_sum = [&](Index j) {
      if (product.packed == nullptr)
        return read_unaligned<std::uint32_t>(reinterpret_cast<std::byte*>(&sums_(rows, j)));
      const std::byte* const header = product.packed->panel_of(cols.begin + j);
      return read_unaligned<std::uint32_t>(header + 4 * (j % coded_width)) -
             static_cast<std::uint32_t>(product.k * kernels_.code_offset);
    };
    const Correction correction =
        corrector_.prepare(product.scaling, cols, product.k, lead, kernels_.code_offset,
                           std::is_same_v<C, float>, column_sum);
    for (Index row = 0; row < rows; ++row)
      kernels_.correct(&sums_(row, 0), cols.size(), strip_.row_sum(row), correction);
  }

  const CodedKernels& kernels_;
  const CodedLayout& layout_;
  const CodedSteps& steps_;
  Isa isa_;
  CodedStrip<A> strip_;
  Corrector corrector_;
  CodedOutput<C> output_;
  Matrix<float> sums_;
  std::byte* panels_ = nullptr;
};

}  // namespace kdispatch::detail
