// The loops around the tile for GGUF's formats, and the table for each format and form of A. A
// format has two kernels of its own: one that unpacks it, and one for a single row.
#ifndef KDISPATCH_GGUF_MULTIPLY_INL
#define KDISPATCH_GGUF_MULTIPLY_INL

#include "kdispatch/detail/simd/matmul/gguf_tile-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_multiply-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(chunk, offset in a panel, units)` for each chunk of the block's rows of B.
template <class Body>
HWY_INLINE void for_each_chunk(const LowpBlock& block, const ChunkWalk& walk, const Body& body) {
  for (Index chunk = 0; chunk * chunk_depth < block.ks.size(); ++chunk) {
    body(chunk, walk.first + chunk * walk.chunk_bytes,
         std::min(block.ks.size() - chunk * chunk_depth, chunk_depth) / longest_run);
  }
}

HWY_INLINE void clear_totals(Matrix<float> totals, Index rows, Index vectors) {
  for (Index row = 0; row < rows; ++row) {
    for (Index v = 0; v < vectors; ++v)
      hn::StoreU(splat(0.0F), Tag<float>(), totals.data + row * totals.row + v * lanes<float>);
  }
}

/// One row decodes the weights in registers. It reads one panel and prefetches all of it; or
/// several that lie far apart, as streams that the hardware fetches faster without our prefetches.
template <ElementType Type, Scheme S, int Vectors>
HWY_NOINLINE void multiply_one_row(const LowpBlock& shared) {
  using Columns = PackedColumns<Type, S>;
  constexpr int in_panel = lowp_width / lanes<float>;
  constexpr Index unit_share = ceil_div(Columns::block_bytes * longest_run, S.block);
  const LowpBlock block = shared;
  const ChunkWalk walk(*block.layout, block.ks);
  const Index panels = ceil_div(block.cols, lowp_width);
  const Index apart = ceil_div(panels, Vectors / in_panel);
  if (block.starts) clear_totals(block.sums, 1, apart * Vectors);
  for (Index panel = 0; panel < apart; ++panel) {
    for_each_chunk(block, walk, [&](Index chunk, Index at, Index units) KDISPATCH_LAMBDA {
      std::array<Columns, Vectors> b;
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Index own = std::min(panel + v / in_panel * apart, panels - 1);
        b[v] = {block.b + own * walk.panel_bytes + at, v % in_panel * lanes<float>};
      }
      const std::byte* next = b[0].chunk + block.ahead;
      const auto prefetch = [&]() KDISPATCH_LAMBDA {
        if constexpr (Vectors == in_panel)
          prefetch_run(std::exchange(next, next + unit_share), unit_share);
      };
      GgufTile<S, 1, Vectors, Columns>(&block.chunks(0, chunk), b.data())
          .add_to(block.sums.from(0, panel * lowp_width), apart * lowp_width, units, prefetch);
    });
  }
}

inline constexpr Index unpacked_panels = ceil_div(unpacked_vectors * lanes<float>, lowp_width);

/// The rows that have yet to pass over an unpacked chunk. On the way they prefetch a later one.
struct ChunkPass {
  Index rows;
  const RoundedChunk* a;
  Matrix<float> totals;
  const UnpackedColumns* b;
  Index units;
  const std::byte* next;
  Index next_panel;
  Index row_share;  ///< what a row prefetches in a unit
};

/// Takes as many tiles of `Rows` as there are, and leaves the rest to lower ones.
template <Scheme S, int Rows>
HWY_NOINLINE void add_unpacked(const ChunkPass& shared) {
  ChunkPass pass = shared;
  const Index share = Rows * pass.row_share;
  const auto prefetch = [&]() KDISPATCH_LAMBDA {
    prefetch_run(pass.next, share);
    if constexpr (unpacked_panels > 1) prefetch_run(pass.next + pass.next_panel, share);
    pass.next += share;
  };
  for (; pass.rows >= Rows; pass.rows -= Rows, pass.a += Rows * S.digits()) {
    GgufTile<S, Rows, unpacked_vectors, UnpackedColumns>(pass.a, pass.b)
        .add_to(pass.totals, lowp_width, pass.units, prefetch);
    pass.totals.data += Rows * pass.totals.row;
  }
  if constexpr (Rows > 1) {
    if (pass.rows > 0)
      add_unpacked<S, (Rows > 2 && !is_fallback ? round_down(Rows - 1, 2) : 1)>(ChunkPass(pass));
  }
}

template <Scheme S>
HWY_NOINLINE void multiply_unpacked(const LowpBlock& shared, Unpacker unpack) {
  const LowpBlock block = shared;
  const ChunkWalk walk(*block.layout, block.ks);
  const Index row_share = ceil_div(walk.chunk_bytes, chunk_units * block.rows);
  std::array<UnpackedColumns, unpacked_vectors> b;
  for (Index first = 0; first < block.cols; first += unpacked_vectors * lanes<float>) {
    const auto panel_of = [&](Index col) KDISPATCH_LAMBDA {
      return block.b + std::min(col, block.cols - 1) / lowp_width * walk.panel_bytes;
    };
    const Matrix<float> totals = block.sums.from(0, first);
    if (block.starts) clear_totals(totals, block.rows, unpacked_vectors);
    for_each_chunk(block, walk, [&](Index chunk, Index at, Index units) KDISPATCH_LAMBDA {
      for (int v = 0; v < unpacked_vectors; ++v) {
        const Index col = first + v * lanes<float>;
        unpack(panel_of(col) + at, col % lowp_width, units, b[v]);
      }
      // Two chunks on, which past the block's end is in the next columns.
      const Index chunks = ceil_div(block.ks.size(), chunk_depth);
      const Index later = chunk + 2 < chunks
                              ? 2 * walk.chunk_bytes
                              : unpacked_panels * walk.panel_bytes +
                                    (std::min<Index>(chunks, 2) - chunks) * walk.chunk_bytes;
      add_unpacked<S, gguf_tile_rows(target_isa) / S.digits()>(
          {block.rows, &block.chunks(0, chunk), totals, b.data(), units,
           panel_of(first) + at + later, walk.panel_bytes, row_share});
    });
  }
}

template <ElementType Type, Scheme S>
void multiply_gguf(const LowpBlock& block) {
  if constexpr (target_isa == Isa::Avx512) {
    if (block.rows == 1 && block.ahead > 0) return multiply_one_row<Type, S, 1>(block);
  }
  if constexpr (!is_fallback) {
    if (block.rows == 1) return multiply_one_row<Type, S, 8>(block);
  }
  multiply_unpacked<S>(block, unpack_columns<Type, S>);
}

/// Each weight is rounded once, where its offset is added.
template <class T = float>
HWY_NOINLINE void expand_unpacked(const LowpBlock& block, const PackedLayout& floats,
                                  std::byte* panels, Unpacker unpack) {
  const Format& format = format_of(block.layout->type);
  const Scaling scaling = format.scaling;
  const ChunkWalk walk(*block.layout, block.ks);
  const Index float_panel = floats.panel_bytes();
  const Tag<T> d;
  const auto flip = splat(bias_flip(format));
  // A byte in the fraction of 2^23 adds just itself to that.
  const Vec<T> origin = splat(0x1p23F + static_cast<T>(code_bias(format)));
  UnpackedColumns b;
  for (Index col = 0; col < floats.panels() * lowp_width; col += lowp_width) {
    for_each_chunk(block, walk, [&](Index chunk, Index at, Index units) KDISPATCH_LAMBDA {
      for (Index lane = 0; lane < lowp_width; lane += lanes<T>) {
        const std::byte* const from = block.b + col / lowp_width * walk.panel_bytes + at;
        constexpr Index parts = lowp_width / lanes<T>;
        prefetch_run(from + walk.panel_bytes + lane / lanes<T> * walk.chunk_bytes / parts,
                     walk.chunk_bytes / parts);
        unpack(from, lane, units, b);
        T* to = reinterpret_cast<T*>(panels + col / lowp_width * float_panel) +
                chunk * chunk_depth * lowp_width + lane;
        for (Index run = 0, step = 0; step < units * unit_steps; ++run) {
          const Index unit = scaling.has_factors() ? 0 : run;
          Vec<T> scale = b.scale(unit);
          if (scaling.has_factors()) scale = hn::Mul(scale, hn::ConvertTo(d, b.factor(run)));
          const Vec<T> offset = scaling.has_minimums ? b.offset(run) : splat<T>(0);
          for (const Index end = step + scaling.run / 4; step < end; ++step) {
            auto bytes = hn::Xor(UnpackedColumns::load(b.bytes[step]), flip);
            KDISPATCH_UNROLL
            for (int byte = 0; byte < 4; ++byte, to += lowp_width) {
              const auto biased = hn::Or(hn::And(bytes, splat(0xFF)), splat(0x4B000000));
              hn::StoreU(hn::MulAdd(hn::Sub(cast_to<T>(biased), origin), scale, offset), d, to);
              bytes = hn::ShiftRight<8>(bytes);
            }
          }
        }
      }
    });
  }
}

template <ElementType Type>
void expand_gguf(const LowpBlock& block, const PackedLayout& floats, std::byte* panels) {
  expand_unpacked(block, floats, panels, unpack_columns<Type, scheme_of(Type, true)>);
}

template <ElementType Type, bool Dot>
constexpr LowpKernels rounded_gguf_table() {
  constexpr Scheme scheme = scheme_of(Type, Dot);
  LowpKernels table{
      {}, scheme.digits(), byte_bias(format_of(Type)), 1, multiply_gguf<Type, scheme>};
  constexpr bool in_halves = scheme.by_pairs && scheme.biased;
  table.round = round_chunks<scheme.block, scheme.run, in_halves, scheme.digits()>;
  return table;
}

template <ElementType Type>
LowpKernels gguf_table_for(LhsForm lhs) {
  if (lhs == LhsForm::Real) {
    LowpKernels table{{}, sizeof(float), 0, 1, nullptr};
    table.expand = expand_gguf<Type>;
    table.multiply_expanded = multiply_lowp<F32Codec>;
    return table;
  }
  if constexpr (may_have_byte_dot) {
    if (extensions<target_isa>().byte_dot) return rounded_gguf_table<Type, true>();
  }
  return rounded_gguf_table<Type, false>();
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
