// The loops around the tile for 16-bit codes (q16_tile-inl.hpp), for matmul and convolution.
//
// The registers hold the integer sums of one block, and their scaled totals stay in L1. So one
// epilogue can serve the edges of every shape of tile, and a tile may repeat a row or a panel
// there.
#ifndef KDISPATCH_Q16_MULTIPLY_INL
#define KDISPATCH_Q16_MULTIPLY_INL

#include "kdispatch/base/prefetch.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"
#include "kdispatch/detail/simd/matmul/lowp_table-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_prefetch-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Where a row of the block starts in A and in C.
HWY_INLINE Pixel place_of(const Q16Block& block, Index row) {
  return block.pixels != nullptr ? block.pixels[row] : Pixel{row * block.a_row, row * block.c.row};
}

/// Applies the epilogue to a tile's totals, whose rows lie `stride` apart, and stores them.
template <class T>
HWY_NOINLINE void finish_q16_tile(const Q16Block& block, const T* totals, Index stride, Range rows,
                                  Range cols) {
  const Epilogue<T> epilogue = block.epilogue;
  for (Index row = rows.begin; row < rows.end; ++row, totals += stride)
    finish_row(totals, epilogue, block.c.data, {row, place_of(block, row).out}, cols);
}

/// For sums that continue: copies a tile of C into `totals`, and returns `totals`. It writes
/// `height` rows of `stride` floats, repeating the last of `rows` and padding with zeros past
/// `cols`.
template <class T>
HWY_NOINLINE const T* load_q16_totals(const Q16Block& block, T* totals, Index stride, Range rows,
                                      Index height, Range cols) {
  for (Index r = 0; r < height; ++r) {
    const T* const from =
        block.c.data + place_of(block, std::min(rows.begin + r, rows.end - 1)).out;
    for (Index at = 0; at < stride; at += lanes<T>) {
      hn::StoreU(load_padded(from + std::min(cols.begin + at, cols.end), cols.size() - at),
                 Tag<T>(), totals + r * stride + at);
    }
  }
  return totals;
}

/// Applies to stored rows of C an activation that is too long for the tile to apply in registers.
template <class T>
HWY_NOINLINE void activate_q16_rows(const Q16Block& block, Range rows, Range cols) {
  const auto start_of = [&](Index i) KDISPATCH_LAMBDA {
    return block.c.data + place_of(block, rows.begin + i).out + cols.begin;
  };
  activate_stored<T>(start_of, rows.size(), cols.size(), block.epilogue.activation);
}

/// One row of tiles. If it has fewer than `Rows` rows, the last is repeated. It serves
/// `finish_tile` as the places of those rows.
template <Q16Method Method, int Rows, int Vectors, class T>
class Q16TileRow {
 public:
  using Tile = Q16Tile<Method, Rows, Vectors>;

  HWY_INLINE Q16TileRow(const Q16Block& block, Range rows) : block_(block), rows_(rows) {
    KDISPATCH_FOR_ROWS {
      const Pixel place = place_of(block, row(r));
      a_[r] = block.a + place.in;
      offsets_[r] = place.out;
      below_[r] = place_of(block, std::min(rows.end + r, block.rows - 1)).out;
    }
  }

  HWY_INLINE Index row(int r) const { return std::min(rows_.begin + r, rows_.end - 1); }
  HWY_INLINE Index offset(int r) const { return offsets_[r]; }
  HWY_INLINE static bool has(int /*r*/) { return true; }

  /// Computes the tile of those columns. With `Finishes`, a whole tile applies the epilogue to its
  /// registers, which takes longer to compile.
  template <bool Finishes, class Prefetch>
  HWY_INLINE void run(Range cols, Prefetch& prefetch) const {
    alignas(cache_line) std::array<T, Rows * Tile::cols> totals;  // NOLINT(*-member-init)
    const T* before = zero_totals<Rows * Tile::cols>.data();
    if (block_.continues)
      before = load_q16_totals(block_, totals.data(), Tile::cols, rows_, Rows, cols);
    prefetch_below(block_.c.data + cols.begin);
    if (block_.epilogue.beta != 0 && block_.epilogue.residual.data != block_.c.data)
      prefetch_below(block_.epilogue.residual.data + cols.begin);

    Tile tile(a_, block_.b, block_.panel_bytes, cols.begin, block_.cols);
    const bool finishes = Finishes && cols.size() == Tile::cols && !block_.segments.empty();
    for (const Segment& segment : block_.segments) {
      for (Segment rest = segment; rest.depth > 0; before = totals.data()) {
        typename Tile::Row sums[Rows];
        add_block(tile, rest, prefetch, before, sums);
        if (finishes && rest.depth <= 0 && &segment == &block_.segments.back()) {
          finish_tile(sums, block_.epilogue, block_.c.data, *this, cols.begin, 0);
        } else {
          KDISPATCH_FOR_ROWS sums[r].store(&totals[r * Tile::cols], 0);
        }
      }
    }
    if (!finishes) finish_q16_tile(block_, before, Tile::cols, rows_, cols);
  }

 private:
  /// For the next row of tiles.
  HWY_INLINE void prefetch_below(const T* outputs) const {
    KDISPATCH_FOR_ROWS prefetch_run(outputs + below_[r], Tile::cols);
  }

  /// sums = before + the first block of `rest`, which it then takes off.
  template <class Prefetch>
  HWY_INLINE void add_block(Tile& tile, Segment& rest, Prefetch& prefetch, const T* before,
                            typename Tile::Row (&sums)[Rows]) const {
    const auto header = [&](int r) KDISPATCH_LAMBDA {
      return reinterpret_cast<const Q16RowHeader*>(a_[r] + rest.in);
    };
    const Index codes_at = rest.in + Index{sizeof(Q16RowHeader)};
    tile.begin(rest.k, [&](int r) KDISPATCH_LAMBDA { return header(r)->start; });
    tile.accumulate(codes_at, sizeof(std::int32_t), rest.k, std::min(rest.depth, block_.block),
                    prefetch);
    const auto scale = [&](auto huge_b) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_ROWS {
        sums[r] = tile.template scaled_row<huge_b()>(r, rest.k, header(r)->scale,
                                                     before + r * Tile::cols);
      }
    };
    HWY_UNLIKELY(tile.has_huge_b(rest.k)) ? scale(std::true_type()) : scale(std::false_type());
    rest = {rest.in + q16_row_block_bytes(block_.block), rest.k + q16_block_bytes(block_.block),
            rest.depth - block_.block};
  }

  const Q16Block& block_;
  Range rows_;
  std::array<const std::byte*, Rows> a_;
  std::array<Index, Rows> offsets_;  ///< in C
  std::array<Index, Rows> below_;    ///< the same for the next row of tiles
};

/// Covers those rows and columns with tiles of one shape.
template <Q16Method Method, int Rows, int Vectors, class T, class Prefetch>
HWY_NOINLINE void run_q16_tiles(const Q16Block& block, Range rows, Range cols,
                                Prefetch& prefetch_arg) {
  constexpr bool streams = std::same_as<Prefetch, StreamPrefetch>;
  constexpr Index span = Vectors * lanes<T>;
  Prefetch prefetch = prefetch_arg;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    const Q16TileRow<Method, Rows, Vectors, T> tiles(block, rows.from(row, Rows));
    for (Index col = cols.begin; col < cols.end; col += span) {
      if constexpr (streams) prefetch = prefetch_arg;  // it counts from each tile's own panels
      tiles.template run<!is_fallback && !streams>(cols.from(col, span), prefetch);
    }
    if (!is_fused(block.epilogue.activation))
      activate_q16_rows<T>(block, rows.from(row, Rows), cols);
  }
  if constexpr (!streams) prefetch_arg = prefetch;
}

template <Q16Method Method, int Mr, int Nr, class T>
void multiply_q16(const Q16Block& block) {
  assert(block.block % q16_block_multiple == 0 && (block.cols <= 1 || block.c.col == 1));
  constexpr int vectors = Nr / lanes<T>;
  Index depth = 0;
  for (const Segment& segment : block.segments) depth += segment.depth;
  const Index tiles = ceil_div(block.rows, Mr) * ceil_div(block.cols, Nr);
  UpcomingPrefetch upcoming(block.next, tiles * depth / q16_step + 1);
  Range cols{0, block.cols};
  // Taller and narrower tiles take the last panels, where a whole tile would be partly idle.
  if constexpr (Nr > 2 * lowp_width) {
    const auto run_narrow = [&](auto panels) KDISPATCH_LAMBDA {
      const Range last{round_up(cols.end, lowp_width) - panels * lowp_width, cols.end};
      run_q16_tiles<Method, narrow_tile_rows, panels(), T>(block, {0, block.rows}, last, upcoming);
      cols.end = last.begin;
    };
    const Index rest = block.rows > Mr ? ceil_div(block.cols, lowp_width) % vectors : 0;
    if (rest % 2 != 0) run_narrow(std::integral_constant<int, 1>());
    if (rest >= 2) run_narrow(std::integral_constant<int, 2>());
    if (cols.empty()) return;
  }
  for_each_tile_height<Mr>(block.rows, [&](auto height, Range rows) KDISPATCH_LAMBDA {
    // On AVX2 a tile is one panel wide. Few rows take two, to read more streams of B.
    constexpr int wide = target_isa == Isa::Avx2 && height() <= 2 ? 2 * vectors : vectors;
    constexpr Q16Method method = method_for_rows(Method, height());
    // A tile of at most half the usual height holds all the rows, so it reads B only once.
    if (!is_fallback && (block.ahead > 0 || 2 * height() <= Mr)) {
      StreamPrefetch stream(block);
      run_q16_tiles<method, height(), wide, T>(block, rows, cols, stream);
    } else {
      run_q16_tiles<method, height(), wide, T>(block, rows, cols, upcoming);
    }
  });
}

template <class T>
auto q16_multiplier(KernelChoice chosen) {
  using Result = void (*)(const Q16Block&);
  return with_kernel_row<ElementType::Q16, Result>(chosen, [](auto row) -> Result {
    constexpr MicroKernel kernel = micro_kernels[row()];
    constexpr KernelShape tile = kernel.on(target_isa);
    return multiply_q16<method_of(kernel), tile.mr, tile.nr, T>;
  });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
