// The micro-kernels of decode: scores = Q * K', and output += weights * V, for a few rows. They
// wait on memory, so they read the pages of the cache in place and widen its elements in registers.
// The first product prefetches the block of V that follows it, and the second the next block of K.
#ifndef KDISPATCH_DECODE_INL
#define KDISPATCH_DECODE_INL

#include <cassert>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/simd/rows/convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Prefetches rows in the order of memory, spread evenly over the steps of a kernel. The hardware
/// cannot foresee the next page, and prefetching everything at once would stall the arithmetic. A
/// span is a stretch of contiguous bytes: a page's rows if they have no gaps, and otherwise one
/// row.
class PrefetchPacer {
 public:
  HWY_INLINE PrefetchPacer(const CacheRows& rows, Index steps)
      : rows_(&rows), page_(rows.pages.data()), rate_(ceil_div(bursts(rows) * one, steps)) {
    if (rows.count > 0) enter();
  }

  HWY_INLINE void step() {
    for (credit_ += rate_; credit_ > 0; credit_ -= one) {
      // NOLINTNEXTLINE(*-no-int-to-ptr)
      prefetch_run(reinterpret_cast<const std::byte*>(std::min(at_, last_)), burst);
      if (at_ < last_) {
        at_ += burst;
      } else {
        advance();
      }
    }
  }

 private:
  /// The bytes that are prefetched together.
  static constexpr Index burst = 4 * cache_line;
  /// `rate_` and `credit_` count bursts in fixed point, with this as 1.
  static constexpr Index one = 1 << 16;

  /// Estimates the bursts that cover `rows`. It assumes that if the first span starts inside a
  /// cache line, so do the others.
  static HWY_INLINE Index bursts(const CacheRows& rows) {
    if (rows.count == 0) return 0;
    const bool dense = rows.stride == rows.bytes;
    const Index spans = dense ? std::ssize(rows.pages) : rows.count;
    const bool aligned = reinterpret_cast<std::uintptr_t>(rows.pages[0].first) % cache_line == 0;
    return std::max(ceil_div(rows.count * rows.bytes, burst) + (aligned ? 0 : spans), spans);
  }

  /// Starts on the next span.
  HWY_INLINE void enter() {
    const bool dense = rows_->stride == rows_->bytes;
    const auto start = reinterpret_cast<std::uintptr_t>(page_->first) + row_ * rows_->stride;
    row_ += dense ? page_->count : 1;
    const Index bytes = dense ? page_->count * rows_->bytes : rows_->bytes;
    at_ = start & ~std::uintptr_t{cache_line - 1};
    last_ = std::max<std::uintptr_t>(at_, ((start + bytes - 1) | (cache_line - 1)) + 1 - burst);
  }

  HWY_INLINE void advance() {
    if (row_ == page_->count) {
      row_ = 0;
      if (++page_ == rows_->pages.data() + rows_->pages.size()) return void(rate_ = credit_ = 0);
    }
    enter();
  }

  const CacheRows* rows_;
  const PageRows* page_;
  Index row_ = 0;
  std::uintptr_t at_ = 0;
  /// The address of the span's last burst, which overlaps the one before so as not to pass the end.
  std::uintptr_t last_ = 0;
  Index rate_;
  Index credit_ = 0;
};

/// The shape of the register tile. With 16 registers, 3 x 4 sums, a vector for each of the 3 rows
/// and one vector from the cache fill them all.
inline constexpr int decode_tile_rows = is_fallback ? 1 : registers == 16 ? 3 : 4;
inline constexpr int decode_tile_cols = 4;

/// Calls `Pass::run<Rows>(block, row, pacer)` for tiles of nearly equal heights. The tiles share
/// one pacer: each works on a local copy, which can stay in registers, and then writes it back.
template <class Pass>
void run_decode_tiles(const DecodeBlock& block) {
  assert(block.a.col == 1 && block.result.col == 1);
  assert(block.ahead.count == 0 || !block.ahead.pages.empty());
  const Index tiles = ceil_div(block.rows, decode_tile_rows);
  PrefetchPacer pacer(block.ahead, std::max<Index>(tiles * Pass::steps(block), 1));
  for (Index tile = 0; tile < tiles; ++tile) {
    const Range rows = even_part(block.rows, tiles, tile);
    [&]<int... RowsLessOne>(std::integer_sequence<int, RowsLessOne...>) KDISPATCH_LAMBDA {
      ((rows.size() == RowsLessOne + 1
            ? Pass::template run<RowsLessOne + 1>(block, rows.begin, pacer)
            : void()),
       ...);
    }
    (std::make_integer_sequence<int, decode_tile_rows>());
  }
}

/// Computes scores as the dot products of `Rows` queries with four keys at a time. `Sum` is the
/// type of the sums, and `B` that of the cache.
template <class Sum, class B>
struct ScorePass {
  static constexpr int Cols = decode_tile_cols;
  // A tile stores `Cols` scores even if fewer keys remain. `spare_scores` is the room for that.
  static_assert(Cols <= spare_scores + 1);

  static Index steps(const DecodeBlock& block) { return ceil_div(block.cached.count, Cols); }

  template <int Rows>
  static HWY_NOINLINE void run(const DecodeBlock& block, Index row, PrefetchPacer& pacer_arg) {
    PrefetchPacer pacer = pacer_arg;
    std::array<const Sum*, Rows> queries;
    KDISPATCH_FOR_ROWS queries[r] = reinterpret_cast<const Sum*>(block.a.from(row + r, 0).data);
    // With integer sums, each word of a query holds two 16-bit elements.
    const Index depth = std::is_integral_v<Sum> ? block.dim / 2 : block.dim;
    const Index stride = block.cached.stride;
    Matrix<float> scores = block.result.from(row, 0);
    for (const PageRows page : block.cached.pages) {
      for (Index key = 0; key < page.count; key += Cols) {
        pacer.step();
        std::array<const B*, Cols> keys;
        KDISPATCH_UNROLL
        for (int c = 0; c < Cols; ++c) {
          keys[c] =
              reinterpret_cast<const B*>(page.first + std::min(key + c, page.count - 1) * stride);
        }
        const auto totals = DotTile<Sum, B, Rows, Cols>(queries, keys, depth).totals();
        KDISPATCH_FOR_ROWS store_totals(&totals[r * Cols], scores.data + r * scores.row + key);
      }
      scores.data += page.count;
    }
    pacer_arg = pacer;
  }

 private:
  static HWY_INLINE void store_totals(const Sum* totals, float* to) {
    if constexpr (std::is_integral_v<Sum>) {
      const BlockTag<float> d;
      hn::StoreU(hn::ConvertTo(d, hn::LoadU(BlockTag<Sum>(), totals)), d, to);
    } else {
      std::memcpy(to, totals, Cols * sizeof(float));
    }
  }
};

/// Adds the weighted values, in tiles that are 4, 2 or 1 vectors of V's columns wide.
/// `Tile::run<Rows, Vectors>` computes one tile, and steps the pacer once for every
/// `Tile::keys_in_step` keys. The tile of one vector, which may be partial, exists only if
/// `Tile::has_edges`.
template <class Tile>
struct ValuePass {
  static Index steps(const DecodeBlock& block) {
    constexpr Index two_vectors = 2 * lanes<float>;
    const Index tiles =
        ceil_div(block.dim / two_vectors, 2) + ceil_div(block.dim % two_vectors, lanes<float>);
    return tiles * ceil_div(block.cached.count, Tile::keys_in_step);
  }

  template <int Rows>
  static HWY_INLINE void run(const DecodeBlock& block, Index row, PrefetchPacer& pacer) {
    Index col = 0;
    for (; col + 4 * lanes<float> <= block.dim; col += 4 * lanes<float>)
      Tile::template run<Rows, 4>(block, row, col, pacer);
    for (; col + 2 * lanes<float> <= block.dim; col += 2 * lanes<float>)
      Tile::template run<Rows, 2>(block, row, col, pacer);
    if constexpr (Tile::has_edges) {
      for (; col < block.dim; col += lanes<float>)
        Tile::template run<Rows, 1>(block, row, col, pacer);
    }
  }
};

/// Adds weights * V for one tile, in floats. The sums stay in registers from page to page and take
/// the keys in ascending order, so the size of a page does not change the result.
template <class B>
struct ValueTile {
  static constexpr Index keys_in_step = 1;
  static constexpr bool has_edges = true;

  template <int Rows, int Vectors>
  static HWY_NOINLINE void run(const DecodeBlock& block, Index row, Index col,
                               PrefetchPacer& pacer_arg) {
    PrefetchPacer pacer = pacer_arg;
    // `span(v)` loads and stores the columns of vector `v`, which may be partial in a narrow tile.
    const auto span = [&, edge = std::min(block.dim - col, lanes<float>)](int v) KDISPATCH_LAMBDA {
      if constexpr (Vectors == 1) {
        return EdgeSpan<float>{0, edge};
      } else {
        return WholeSpan<float>{v * lanes<float>};
      }
    };
    const Matrix<float> result = block.result.from(row, col);
    Registers<Vecs<float, Vectors>, Rows> sums;
    std::array<const float*, Rows> weights;
    KDISPATCH_FOR_ROWS {
      weights[r] = block.a.from(row + r, 0).as<float>().data;
      KDISPATCH_FOR_VECTORS sums[r][v] = span(v).load(&result(r, 0));
    }
    const Index stride = block.cached.stride;
    Index key = 0;
    for (const PageRows page : block.cached.pages) {
      Index at = col * Index{sizeof(B)};
      for (const Index end = key + page.count; key < end; ++key, at += stride) {
        pacer.step();
        Vecs<float, Rows> held;
        KDISPATCH_FOR_ROWS held[r] = splat(weights[r][key]);
        KDISPATCH_FOR_VECTORS {
          Vec<float> value = span(v).load(reinterpret_cast<const B*>(page.first + at));
          if constexpr (Rows > 1) value = in_register(value);
          KDISPATCH_FOR_ROWS sums[r][v] = hn::MulAdd(held[r], value, sums[r][v]);
        }
      }
    }
    KDISPATCH_FOR_ROWS { KDISPATCH_FOR_VECTORS span(v).store(sums[r][v], &result(r, 0)); }
    pacer_arg = pacer;
  }
};

template <class B>
void gather_dense(AnyMatrix from, std::byte* to, Index rows, Index cols) {
  rearrange<B>(from.as<B>(), {reinterpret_cast<B*>(to), cols, 1}, rows, cols);
}

template <class B>
void widen_cache(AnyMatrix from, Matrix<float> to, Index rows, Index cols) {
  if constexpr (Real<B>) {
    copy_any<B>(from, to, rows, cols);
  } else {
    convert_matrix<B, float>(from, to, rows, cols);
  }
}

template <class B>
inline constexpr CacheKernels cache_table{
    {run_decode_tiles<ScorePass<float, B>>, run_decode_tiles<ValuePass<ValueTile<B>>>},
    gather_dense<B>,
    widen_cache<B>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
