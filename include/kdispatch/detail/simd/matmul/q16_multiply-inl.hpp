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
#include "kdispatch/detail/simd/matmul/q16_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Where a row of the block starts in A and in C.
HWY_INLINE Pixel place_of(const Q16Block& block, Index row) {
  return block.pixels != nullptr ? block.pixels[row] : Pixel{row * block.a_row, row * block.c.row};
}

/// Prefetches the block's `next` into L2, evenly over so many `steps` of its tiles.
class UpcomingPrefetch {
 public:
  HWY_INLINE UpcomingPrefetch(const UpcomingRuns& next, Index steps)
      : stride_(next.stride), length_(std::max(next.length - reach, cache_line)) {
    const Index run = next.part.begin / next.length;
    end_ = reinterpret_cast<std::uintptr_t>(next.first) + run * stride_ + length_;
    at_ = end_ - length_ + (next.part.begin - run * next.length) * length_ / next.length;
    step_ = std::min(ceil_div(next.part.size() * length_ / next.length, steps), lines * cache_line);
  }

  template <class Panels>
  HWY_INLINE void operator()(const Panels& /*panels*/) {
    KDISPATCH_UNROLL
    for (int line = 0; line < lines; ++line)  // NOLINTNEXTLINE(*-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(at_ + line * cache_line), 0, 2);
    at_ += step_;
    if (at_ >= end_) [[unlikely]] {
      end_ += stride_;
      at_ = end_ - length_;
    }
  }

 private:
  /// A step reads two lines of each panel, so this suffices for two rows of tiles.
  static constexpr int lines = target_isa == Isa::Avx512 ? 4 : 1;
  static constexpr Index reach = (lines - 1) * cache_line;

  Index stride_;
  Index length_;
  std::uintptr_t at_;
  std::uintptr_t end_;
  Index step_;
};

/// Prefetches all of B into L1, a little ahead of a lone row of tiles. At the end of a tile's
/// panels it goes on with those of the next.
class StreamPrefetch {
 public:
  HWY_INLINE explicit StreamPrefetch(const Q16Block& block)
      : at_(block.ahead), end_(block.panel_bytes) {}

  template <std::size_t Panels>
  HWY_INLINE void operator()(const std::array<const std::byte*, Panels>& panels) {
    KDISPATCH_UNROLL
    for (std::size_t p = 0; p < Panels; ++p) {
      const std::byte* line = panels[p] + at_;
      opaque(line);  // or GCC spills a second pointer to each panel
      __builtin_prefetch(line);
      __builtin_prefetch(line + cache_line);
    }
    at_ += 2 * group_bytes;
    if (at_ >= end_) [[unlikely]]
      at_ += Index{Panels - 1} * std::exchange(end_, max_index);
  }

 private:
  Index at_;
  Index end_;
};

/// Applies the epilogue to a tile's totals, whose rows lie `stride` apart, and stores them.
template <class T>
HWY_NOINLINE void finish_q16_tile(const Q16Block& block, const T* totals, Index stride, Range rows,
                                  Range cols) {
  const Epilogue<T> epilogue = block.epilogue;
  for (Index row = rows.begin; row < rows.end; ++row, totals += stride)
    finish_row(totals, epilogue, block.c.data, {row, place_of(block, row).out}, cols);
}

/// The way back, for sums that continue. Returns `totals`, which have `height` rows.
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

/// Where the rows of a tile lie in C.
template <int Rows>
struct ListedPlaces {
  HWY_INLINE Index row(int r) const { return std::min(rows.begin + r, rows.end - 1); }
  HWY_INLINE Index offset(int r) const { return offsets[r]; }
  HWY_INLINE static bool has(int /*r*/) { return true; }

  Range rows;
  std::array<Index, Rows> offsets;
};

/// One row of tiles. If it has fewer than `Rows` rows, the last is repeated.
template <Q16Method Method, int Rows, int Vectors, class T, class Prefetch>
HWY_NOINLINE void run_q16_tiles(const Q16Block& block, Range rows, Range cols,
                                Prefetch& shared_prefetch) {
  using Tile = Q16Tile<Method, Rows, Vectors>;
  constexpr bool streams = std::same_as<Prefetch, StreamPrefetch>;
  alignas(cache_line) std::array<T, Rows * Tile::cols> totals;  // NOLINT(*-member-init)
  std::array<const std::byte*, Rows> a;
  ListedPlaces<Rows> places{rows, {}};
  std::array<Index, Rows> below;  // the next row of tiles, whose outputs this one prefetches
  KDISPATCH_FOR_ROWS {
    const Pixel place = place_of(block, places.row(r));
    a[r] = block.a + place.in;
    places.offsets[r] = place.out;
    below[r] = place_of(block, std::min(rows.end + r, block.rows - 1)).out;
  }
  Prefetch prefetch = shared_prefetch;
  for (Index col = cols.begin; col < cols.end; col += Tile::cols) {
    const Range some = cols.from(col, Tile::cols);
    const T* before = zero_totals<Rows * Tile::cols>.data();
    if (block.continues)
      before = load_q16_totals(block, totals.data(), Tile::cols, rows, Rows, some);
    KDISPATCH_FOR_ROWS prefetch_run(block.c.data + below[r] + col, Tile::cols);
    if (const Epilogue<T>& epilogue = block.epilogue;
        epilogue.beta != 0 && epilogue.residual.data != block.c.data) {
      KDISPATCH_FOR_ROWS prefetch_run(epilogue.residual.data + below[r] + col, Tile::cols);
    }
    if constexpr (streams) prefetch = shared_prefetch;
    Tile tile(a, block.b, block.panel_bytes, col, block.cols);
    // Only the tiles that do most of the work have an epilogue of their own.
    const bool finishes = !is_fallback && !streams && some.size() == Tile::cols;
    const Segment* const last =
        finishes && !block.segments.empty() ? &block.segments.back() : nullptr;
    for (const Segment& segment : block.segments) {
      for (Segment rest = segment; rest.depth > 0; before = totals.data()) {
        const auto header = [&](int r) KDISPATCH_LAMBDA {
          return reinterpret_cast<const Q16RowHeader*>(a[r] + rest.in);
        };
        const auto steps =
            static_cast<std::size_t>(std::min(rest.depth, block.block) + q16_step - 1) / q16_step;
        tile.begin(rest.k, [&](int r) KDISPATCH_LAMBDA { return header(r)->start; });
        tile.accumulate(rest.in + Index{sizeof(Q16RowHeader)}, sizeof(std::int32_t), rest.k,
                        static_cast<Index>(steps), prefetch);
        typename Tile::Row sums[Rows];
        const auto scale = [&](auto huge_b) KDISPATCH_LAMBDA {
          KDISPATCH_FOR_ROWS sums[r] = tile.template scaled_row<huge_b()>(
              r, rest.k, header(r)->scale, before + r * Tile::cols);
        };
        HWY_UNLIKELY(tile.has_huge_b(rest.k)) ? scale(std::true_type()) : scale(std::false_type());
        rest = {rest.in + Index{sizeof(Q16RowHeader)} + 2 * block.block,
                rest.k + (2 + (block.block >> 1)) * group_bytes, rest.depth - block.block};
        if (&segment == last && rest.depth <= 0) {
          finish_tile(sums, block.epilogue, block.c.data, places, col, 0);
        } else {
          KDISPATCH_FOR_ROWS sums[r].store(&totals[r * Tile::cols], 0);
        }
      }
    }
    if (last == nullptr) finish_q16_tile(block, before, Tile::cols, rows, some);
  }
  if constexpr (!streams) shared_prefetch = prefetch;
}

template <Q16Method Method, int Mr, int Nr, class T>
void multiply_q16(const Q16Block& block) {
  assert(block.block % q16_block_multiple == 0 && (block.cols <= 1 || block.c.col == 1));
  constexpr int vectors = Nr / lanes<T>;
  Index depth = 0;
  for (const Segment& segment : block.segments) depth += segment.depth;
  UpcomingPrefetch upcoming(
      block.next, ceil_div(block.rows, Mr) * ceil_div(block.cols, Nr) * depth / q16_step + 1);
  Range cols{0, block.cols};
  // Taller and narrower tiles take the last panels, where a whole tile would be partly idle.
  if constexpr (Nr > 2 * lowp_width) {
    const auto run_narrow = [&](auto panels) KDISPATCH_LAMBDA {
      const Range last{round_up(cols.end, lowp_width) - panels * lowp_width, cols.end};
      for (Index row = 0; row < block.rows; row += narrow_tile_rows) {
        run_q16_tiles<Method, narrow_tile_rows, panels(), T>(
            block, Range{0, block.rows}.from(row, narrow_tile_rows), last, upcoming);
      }
      cols.end = last.begin;
    };
    const Index rest = block.rows > Mr ? ceil_div(block.cols, lowp_width) % vectors : 0;
    if (rest % 2 != 0) run_narrow(std::integral_constant<int, 1>());
    if (rest >= 2) run_narrow(std::integral_constant<int, 2>());
  }
  for_each_tile_row<Mr>(block.rows, [&](auto height, Index row) KDISPATCH_LAMBDA {
    // On AVX2 a tile is one panel wide. Few rows take two, to read more streams of B.
    constexpr int wide = target_isa == Isa::Avx2 && height() <= 2 ? 2 * vectors : vectors;
    constexpr Q16Method method = method_for_rows(Method, height());
    const Range rows{row, row + height()};
    if (!is_fallback && (block.ahead > 0 || 2 * height() <= Mr)) {  // so low a tile is a lone one
      StreamPrefetch stream(block);
      run_q16_tiles<method, height(), wide, T>(block, rows, cols, stream);
    } else {
      run_q16_tiles<method, height(), wide, T>(block, rows, cols, upcoming);
    }
    for (; row < rows.end && !is_fused(block.epilogue.activation); ++row)
      activate_stored(block.c.data + place_of(block, row).out, block.cols,
                      block.epilogue.activation);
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
