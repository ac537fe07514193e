// The loops around the block-scaled tile (block_tile-inl.hpp).
//
// Decoding the weights in registers costs nothing to set up, but is repeated for each row of tiles.
// `QuantizedWeights` take little decoding, so they always run that way, and so do a few rows
// against GGUF's formats. For more rows, each super-block of those is first unpacked to bytes in
// L1.
#ifndef KDISPATCH_BLOCK_MULTIPLY_INL
#define KDISPATCH_BLOCK_MULTIPLY_INL

#include "kdispatch/detail/simd/matmul/block_tile-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_multiply-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(index, at, depth)` for each super-block of the block's rows of B. `at` is the
/// super-block's byte offset in a panel, and `depth` is its extent along k.
template <class Body>
HWY_INLINE void for_each_super_block(const LowpBlock& block, const SuperBlockWalk& walk,
                                     const Body& body) {
  for (Index index = 0; index * super_block < block.ks.size(); ++index) {
    body(index, walk.first + index * walk.bytes,
         std::min(block.ks.size() - index * super_block, super_block));
  }
}

HWY_INLINE void clear_totals(Matrix<float> totals, Index rows, Index vectors) {
  for (Index row = 0; row < rows; ++row) {
    for (Index v = 0; v < vectors; ++v)
      hn::StoreU(splat(0.0F), Tag<float>(), totals.data + row * totals.row + v * lanes<float>);
  }
}

/// Runs one row of tiles, which decode the weights in registers. The panels are divided into
/// `streams` contiguous ranges, and a tile takes one panel from each, so that B is read as several
/// long sequential streams. `Walk` is a `BlockWalk` for `QuantizedWeights`, whose `S.block` is 0,
/// and a `SuperBlockWalk` for GGUF's formats.
template <ElementType Type, Scheme S, int Rows, int Vectors, class Walk>
HWY_NOINLINE void multiply_in_registers(const LowpBlock& block_arg, const Walk& walk_arg,
                                        Index row) {
  using Columns = PackedColumns<Type, S>;
  using Sums = BlockTile<S, Rows, Vectors, Columns>;
  constexpr int vectors_per_panel = lowp_width / lanes<float>;
  constexpr int streams = Vectors / vectors_per_panel;
  // No store can alias a local copy, so the compiler need not load its fields again.
  const LowpBlock block = block_arg;
  const Walk walk = walk_arg;
  const RoundedSuperBlock* const a = block.rounded.data + row * digits_of(S.lhs);
  const Index panels = ceil_div(block.cols, lowp_width);
  const Index stream_panels = ceil_div(panels, streams);
  for (Index panel = 0; panel < stream_panels; ++panel) {
    const Matrix<float> totals = block.sums.from(row, panel * lowp_width);
    for (int s = 0; s < streams && block.starts_from_zero; ++s)
      clear_totals(totals.from(0, s * stream_panels * lowp_width), Rows, vectors_per_panel);
    std::array<Columns, Vectors> b;
    const auto point_to = [&](Index at) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_VECTORS {  // streams past the edge read the last panel again
        const Index source_panel =
            std::min(panel + v / vectors_per_panel * stream_panels, panels - 1);
        b[v] = {block.b + source_panel * walk.panel_bytes + at,
                v % vectors_per_panel * lanes<float>};
      }
    };
    if constexpr (S.block == 0) {
      point_to(0);
      PrefetchShare ahead(block, walk, row, Rows);
      const auto prefetch = [&]() KDISPATCH_LAMBDA {
        constexpr int groups = Columns::sub_block_bytes / group_bytes;
        KDISPATCH_UNROLL
        for (int group = 0; group < groups; ++group, ahead.first += ahead.step) {
          KDISPATCH_UNROLL
          for (int s = 0; s < streams; ++s)
            prefetch_weights<Rows>(b[s * vectors_per_panel].data + ahead.first);
        }
      };
      Sums(a, b.data(), totals, stream_panels * lowp_width)
          .add_chosen_blocks(walk, block.rounded.col, prefetch);
    } else {
      for_each_super_block(block, walk, [&](Index index, Index at, Index depth) KDISPATCH_LAMBDA {
        point_to(at);
        // One row reads several streams, which the hardware fetches faster without prefetches.
        constexpr int prefetched = Rows > 1 || streams == 1 ? streams : 0;
        constexpr Index share = ceil_div(Columns::block_bytes * S.sub_block(), S.block);
        Index ahead = block.ahead;
        const auto prefetch = [&]() KDISPATCH_LAMBDA {
          KDISPATCH_UNROLL
          for (int s = 0; s < prefetched; ++s)
            prefetch_run(b[s * vectors_per_panel].data + ahead, share);
          ahead += share;
        };
        Sums(a + index * block.rounded.col, b.data(), totals, stream_panels * lowp_width)
            .add_fixed_blocks(depth, prefetch);
      });
    }
  }
}

/// The rows of A that are yet to be multiplied by an unpacked super-block of B. Their tiles also
/// prefetch a packed super-block that will be unpacked later.
struct UnpackedPass {
  Index rows;
  const RoundedSuperBlock* a;
  Matrix<float> totals;
  const UnpackedColumns* b;
  Index depth;
  const std::byte* next;  ///< the next address to prefetch
  Index panel_bytes;      ///< the distance to the same place in a tile's second panel
  Index row_share;        ///< the bytes that a row prefetches in each sub-block
};

/// Runs as many tiles of `Rows` rows as fit, and leaves the remaining rows to tiles of fewer rows.
template <Scheme S, int Rows, int Nr>
HWY_NOINLINE void add_unpacked(const UnpackedPass& pass_arg) {
  UnpackedPass pass = pass_arg;
  const Index share = Rows * pass.row_share;
  const auto prefetch = [&]() KDISPATCH_LAMBDA {
    prefetch_run(pass.next, share);
    if constexpr (Nr > lowp_width) prefetch_run(pass.next + pass.panel_bytes, share);
    pass.next += share;
  };
  for (; pass.rows >= Rows; pass.rows -= Rows, pass.a += Rows * digits_of(S.lhs)) {
    BlockTile<S, Rows, Nr / lanes<float>, UnpackedColumns>(pass.a, pass.b, pass.totals, lowp_width)
        .add_fixed_blocks(pass.depth, prefetch);
    pass.totals.data += Rows * pass.totals.row;
  }
  if constexpr (Rows > 1) {
    if (pass.rows > 0)
      add_unpacked<S, (Rows > 2 && !is_fallback ? round_down(Rows - 1, 2) : 1), Nr>(
          UnpackedPass(pass));
  }
}

template <Scheme S, int Mr, int Nr>
HWY_NOINLINE void multiply_unpacked(const LowpBlock& block_arg, const SuperBlockWalk& walk_arg,
                                    Unpacker unpack) {
  constexpr int vectors = Nr / lanes<float>;
  const LowpBlock block = block_arg;
  const SuperBlockWalk walk = walk_arg;
  const Index row_share = ceil_div(walk.bytes, super_block / S.sub_block() * block.rows);
  std::array<UnpackedColumns, vectors> b;
  for (Index first = 0; first < block.cols; first += Nr) {
    const auto panel_of = [&](Index col) KDISPATCH_LAMBDA {
      return block.b + std::min(col, block.cols - 1) / lowp_width * walk.panel_bytes;
    };
    const Matrix<float> totals = block.sums.from(0, first);
    if (block.starts_from_zero) clear_totals(totals, block.rows, vectors);
    for_each_super_block(block, walk, [&](Index index, Index at, Index depth) KDISPATCH_LAMBDA {
      for (int v = 0; v < vectors; ++v) {
        const Index col = first + v * lanes<float>;
        unpack(panel_of(col) + at, col % lowp_width, depth, b[v]);
      }
      // The tiles prefetch two super-blocks ahead. Near the end of the block's range of k, the
      // prefetches move on to the first super-blocks of the next `Nr` columns.
      const Index count = ceil_div(block.ks.size(), super_block);
      const Index later = index + 2 < count ? 2 * walk.bytes
                                            : ceil_div(Nr, lowp_width) * walk.panel_bytes +
                                                  (std::min<Index>(count, 2) - count) * walk.bytes;
      add_unpacked<S, Mr, Nr>({block.rows, &block.rounded(0, index), totals, b.data(), depth,
                               panel_of(first) + at + later, walk.panel_bytes, row_share});
    });
  }
}

/// The loops for one of GGUF's formats. As a table, they share the code that picks among them.
struct FixedBlockLoops {
  using InRegisters = void (*)(const LowpBlock& block, const SuperBlockWalk& walk, Index row);
  static constexpr int most_rows = 5;

  std::array<InRegisters, most_rows> by_height{};
  Index tallest = 0;                 ///< of those that are set
  Index most_tiles = 1;              ///< how often it pays to decode the same weights
  InRegisters one_stream = nullptr;  ///< for one row, if the plan prefetches
  Unpacker unpack = nullptr;
  void (*unpacked)(const LowpBlock& block, const SuperBlockWalk& walk, Unpacker unpack) = nullptr;
};

template <ElementType Type, Scheme S, int Mr, int Nr>
inline constexpr FixedBlockLoops fixed_block_loops = [] {
  FixedBlockLoops loops{.unpack = unpack_columns<Type, S>,
                        .unpacked = multiply_unpacked<S, Mr, Nr>};
  constexpr int panel = lowp_width / lanes<float>;
  // Each height takes time to compile. Only the kernels that many CPUs run get several: those for
  // AVX2, and those with dot products of bytes, which nearly all CPUs with AVX-512 or NEON have.
  constexpr bool is_widely_run =
      target_isa == Isa::Avx2 || S.for_one_row().instruction == Instruction::ByteDot;
  // Codes that never straddle a byte are cheap to decode, so two tiles may each do it. The others
  // take one taller tile.
  constexpr bool is_cheap = 8 % bits_of(Type) == 0;
  // Two digits double the sums, and registers hold those of three rows.
  constexpr int fitting = digits_of(S.lhs) == 2 ? 3 : std::min(Mr, is_cheap ? 4 : 5);
  constexpr int tallest = is_fallback ? 0 : is_widely_run ? fitting : 1;
  loops.tallest = tallest;
  loops.most_tiles = tallest > 1 && is_cheap ? 2 : 1;
  // The fewer the rows, the more streams of B they need to keep up with memory.
  if constexpr (tallest >= 1)
    loops.by_height[0] = multiply_in_registers<Type, S.for_one_row(), 1, 8>;
  if constexpr (tallest >= 2)
    loops.by_height[1] = multiply_in_registers<Type, S, 2, 2 * panel / digits_of(S.lhs)>;
  if constexpr (tallest >= 3) loops.by_height[2] = multiply_in_registers<Type, S, 3, panel>;
  if constexpr (tallest >= 4) loops.by_height[3] = multiply_in_registers<Type, S, 4, panel>;
  if constexpr (tallest >= 5) loops.by_height[4] = multiply_in_registers<Type, S, 5, panel>;
  if constexpr (target_isa == Isa::Avx512)
    loops.one_stream = multiply_in_registers<Type, S, 1, panel>;
  return loops;
}();

template <class Loops>
HWY_NOINLINE void multiply_fixed_blocks(const LowpBlock& block, const Loops& loops) {
  const SuperBlockWalk walk(*block.layout, block.ks);
  if (block.rows > loops.most_tiles * loops.tallest)
    return loops.unpacked(block, walk, loops.unpack);
  if (block.rows == 1 && block.one_stream && loops.one_stream != nullptr)
    return loops.one_stream(block, walk, 0);
  const Index tiles = block.rows > loops.tallest ? loops.most_tiles : 1;
  for (Index tile = 0; tile < tiles; ++tile) {
    const Range rows = even_part(block.rows, tiles, tile);
    loops.by_height[rows.size() - 1](block, walk, rows.begin);
  }
}

template <ElementType Type, Scheme S, int Mr, int Nr>
void multiply_block_scaled(const LowpBlock& block) {
  assert(first_with_layout_of(block.layout->type) == Type &&
         block.ks.begin % block.layout->super_block_depth() == 0);
  assert(!S.sums_in_16_bits() || block.layout->run() <= longest_run);
  if constexpr (S.block == 0) {
    const BlockWalk walk(*block.layout, block.ks);
    for_each_tile_row<Mr>(block.rows, [&](auto height, Index row) KDISPATCH_LAMBDA {
      constexpr int vectors = vectors_of_tile(height() * digits_of(S.lhs), Nr);
      multiply_in_registers<Type, (height() == 1 ? S.for_one_row() : S), height(), vectors>(
          block, walk, row);
    });
  } else {
    // `opaque` keeps the compiler from making a copy of the function for each table.
    const FixedBlockLoops* loops = &fixed_block_loops<Type, S, Mr, Nr>;
    multiply_fixed_blocks(block, *opaque(loops));
  }
}

/// Decodes a block of B to floats, for an A that is not rounded. A code times its scale is exact,
/// so a weight's only rounding error comes from adding its offset.
template <class T = float>
HWY_NOINLINE void expand_unpacked(const LowpBlock& block, const PackedLayout& floats,
                                  std::byte* panels, Unpacker unpack) {
  const Format& format = format_of(block.layout->type);
  const BlockShape blocks = format.blocks;
  const SuperBlockWalk walk(*block.layout, block.ks);
  const Index float_panel = floats.panel_bytes();
  const Tag<T> d;
  // On Arm, codes that fill a byte are unpacked as signed. This mask makes them unsigned again.
  const auto sign_flip = splat(bias_flip(format));
  // Putting a byte in the low mantissa bits of the float 2^23 (0x4B000000) gives 2^23 + byte.
  // Subtracting `zero_code` from that leaves the code's value, with no conversion instruction.
  const Vec<T> zero_code = splat(0x1p23F + static_cast<T>(code_bias(format)));
  UnpackedColumns b;
  for (Index col = 0; col < floats.panels() * lowp_width; col += lowp_width) {
    for_each_super_block(block, walk, [&](Index index, Index at, Index depth) KDISPATCH_LAMBDA {
      for (Index lane = 0; lane < lowp_width; lane += lanes<T>) {
        const std::byte* const from = block.b + col / lowp_width * walk.panel_bytes + at;
        constexpr Index parts = lowp_width / lanes<T>;
        prefetch_run(from + walk.panel_bytes + lane / lanes<T> * walk.bytes / parts,
                     walk.bytes / parts);
        unpack(from, lane, depth, b);
        T* to = reinterpret_cast<T*>(panels + col / lowp_width * float_panel) +
                index * super_block * lowp_width + lane;
        for (Index run = 0, step = 0; step < depth / 4; ++run) {
          const Index sub_block = blocks.has_factors() ? 0 : run;
          Vec<T> scale = b.scale(sub_block);
          if (blocks.has_factors()) scale = hn::Mul(scale, hn::ConvertTo(d, b.factor(run)));
          const Vec<T> offset = blocks.has_minimums ? b.offset(run) : splat<T>(0);
          for (const Index end = step + blocks.run / 4; step < end; ++step) {
            auto bytes = hn::Xor(UnpackedColumns::load(b.bytes[step]), sign_flip);
            KDISPATCH_UNROLL
            for (int byte = 0; byte < 4; ++byte, to += lowp_width) {
              const auto biased = hn::Or(hn::And(bytes, splat(0xFF)), splat(0x4B000000));
              hn::StoreU(hn::MulAdd(hn::Sub(cast_to<T>(biased), zero_code), scale, offset), d, to);
              bytes = hn::ShiftRight<8>(bytes);
            }
          }
        }
      }
    });
  }
}

template <ElementType Type>
void expand_fixed_blocks(const LowpBlock& block, const PackedLayout& floats, std::byte* panels) {
  expand_unpacked(block, floats, panels, unpack_columns<Type, scheme_of(Type)>);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
