// The register tile for floats and doubles, at the heart of matmul, attention and convolution.
//
// It holds `Rows` by `Vectors` vectors of sums in registers. Each step of K loads a row of B,
// broadcasts an element from each row of A, and adds their outer product. Each sum is one chain of
// multiply-adds, so tiles of any shape give the same bits. Beside the sums, the registers hold
// either B's vectors or A's broadcasts, whichever are fewer, and one vector of the other operand:
//
//   Rows x Vectors   6 x 2   3 x 4   8 x 1   1 x 8   |   6 x 4   3 x 8   8 x 3   8 x 2
//   registers used   15      16      10      10      |   29      28      28      19
//   available                    16                  |           32
#ifndef KDISPATCH_TILE_INL
#define KDISPATCH_TILE_INL

#include <cstdint>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Where column `col` of B starts.
template <class T>
HWY_INLINE Index panel_offset(const Panels<T>& b, Index col) {
  const auto at = static_cast<std::size_t>(col);
  return static_cast<Index>(at / width<T>) * b.panel + static_cast<Index>(at % width<T>);
}

/// Prefetches addresses that lie `step` bytes apart. On reaching `end`, it goes back by
/// `wrap_bytes` bytes, so that it can cycle over several rows or streams, a little further along in
/// each round.
struct Prefetcher {
  std::uintptr_t next = 0;
  Index step = 0;
  std::uintptr_t end = ~std::uintptr_t{0};
  Index wrap_bytes = 0;

  HWY_INLINE void fetch() {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);  // NOLINT(*-no-int-to-ptr)
    next += step;
    if (next >= end) [[unlikely]]
      opaque(next -= wrap_bytes);  // keeps the branch, which takes fewer issue slots than a cmov
  }
};

/// The steps of K in a turn of the unrolled loop.
inline constexpr int unrolled_steps = 4;

/// With fewer steps of K than this, the prefetching and unrolled loops do not repay their set-up.
inline constexpr Index least_prefetched_depth = 32;

/// Returns the steps of K from one prefetch to the next, if the prefetches must cover `bytes` bytes
/// for each step.
HWY_INLINE Index prefetch_period(bool unrolled, Index bytes) {
  return unrolled && unrolled_steps * bytes <= cache_line ? unrolled_steps : 1;
}

enum class TileLoop : std::uint8_t {
  Plain,
  Prefetching,  ///< once in each step
  /// Takes `unrolled_steps` steps and one prefetch in each turn. B must be packed, and the depth a
  /// multiple of `unrolled_steps`. A core that runs two threads gives each half of its issue slots,
  /// so the number of instructions then limits the speed.
  Unrolled,
};

/// With `Edge`, the last vector holds only `edge` columns.
template <class D, int Rows, int Vectors, bool Edge>
class Tile {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  HWY_INLINE explicit Tile(Index edge) : edge_(edge) {
    KDISPATCH_FOR_ROWS sums_[r].fill(hn::Zero(D()));
  }

  /// Loads the sums from `c`, to continue them with more steps of K. `places.offset(r)` is the
  /// offset of the tile's row `r` in `c`.
  template <class Places>
  HWY_INLINE void load(const T* c, const Places& places) {
    KDISPATCH_FOR_ROWS sums_[r].load(c + places.offset(r), edge_);
  }

  /// Adds `depth` steps of K, from `a_at` on and `a_step` apart along the rows of A.
  template <TileLoop Loop = TileLoop::Plain, class Walk = Prefetcher>
  HWY_INLINE void accumulate(const std::array<const T*, Rows>& a, Index a_at, Index a_step,
                             Panels<T> b, Index depth, Walk ahead = {}) {
    if constexpr (Loop == TileLoop::Unrolled) {
      accumulate_unrolled(a, a_at, a_step, b.data, depth, ahead);
    } else {
      const auto steps = [&](Index edge) KDISPATCH_LAMBDA {
        accumulate_steps<Loop>(a, a_at, a_step, b, depth, ahead, edge);
      };
      if constexpr (Edge && Rows > 4 && Vectors == panel_vectors) {
        for_kind_of_edge(D(), edge_, steps);
      } else {
        steps(edge_);
      }
    }
  }

  /// Adds one step of a depthwise convolution, in which each column has its own input channel. So A
  /// is loaded as vectors and multiplied by B lane by lane, with no broadcast.
  HWY_INLINE void accumulate_lanes(const std::array<const T*, Rows>& a, Index a_at, const T* b) {
    Row held = Row::loaded(b, edge_);
    held.hold();
    opaque(a_at);
    KDISPATCH_FOR_ROWS sums_[r].add_product(Row::loaded(a[r] + a_at, edge_), held);
  }

  template <class Places>
  HWY_INLINE void finish(const Epilogue<T>& epilogue, T* output, const Places& places, Index col) {
    finish_tile(sums_, epilogue, output, places, col, edge_);
  }

 private:
  using Row = TileRow<D, Vectors, Edge>;

  template <TileLoop Loop, class Walk>
  HWY_INLINE void accumulate_steps(const std::array<const T*, Rows>& a, Index a_at, Index a_step,
                                   Panels<T> b, Index depth, Walk ahead, Index edge) {
    for (; depth > 0; --depth, a_at += a_step, b.data += b.row) {
      if constexpr (Loop == TileLoop::Prefetching) ahead.fetch();
      opaque(a_at);
      // One operand stays in registers, and the other is loaded one vector at a time. B is the one
      // that stays at an edge, or if it has no more vectors than A has rows.
      if constexpr (Vectors <= Rows || Edge) {
        Row held;
        held.load(b.data, edge, b.panel);
        held.hold();
        KDISPATCH_FOR_ROWS {
          if (r > 0 && r % 3 == 0) limit_hoisting();
          sums_[r].add_product(hn::Set(D(), a[r][a_at]), held);
        }
      } else {
        Registers<V, Rows> held;
        KDISPATCH_FOR_ROWS held[r] = hn::Set(D(), a[r][a_at]);
        KDISPATCH_FOR_VECTORS {
          if (v > 0 && v % 2 == 0) limit_hoisting();
          V from_b = hn::LoadU(D(), b.data + Row::offset(v, b.panel));
          if constexpr (Rows > 1) from_b = in_register(from_b);
          KDISPATCH_FOR_ROWS sums_[r][v] = hn::MulAdd(held[r], from_b, sums_[r][v]);
        }
      }
    }
  }

  HWY_INLINE void accumulate_unrolled(const std::array<const T*, Rows>& a, Index a_at, Index a_step,
                                      const T* b, Index depth, Prefetcher ahead) {
    typename Native<D>::Type sums[Rows][Vectors];
    KDISPATCH_FOR_ROWS { KDISPATCH_FOR_VECTORS sums[r][v] = native(sums_[r][v]); }
    const auto add_step = [&](int step) KDISPATCH_LAMBDA {
      reserve_operand_registers();  // on AVX2, keeps three registers free for the operands
      opaque(a_at);
      const Row held = Row::loaded(b + step * width<T>, edge_);
      KDISPATCH_FOR_ROWS {
        const V factor = hn::Set(D(), a[r][a_at]);
        KDISPATCH_FOR_VECTORS add_in_place(sums[r][v], factor, held[v]);
      }
      a_at += a_step;
    };
    for (const T* const end = b + depth * width<T>; b != end; b += unrolled_steps * width<T>) {
      ahead.fetch();
      KDISPATCH_UNROLL
      for (int step = 0; step < unrolled_steps; ++step) add_step(step);
    }
    KDISPATCH_FOR_ROWS { KDISPATCH_FOR_VECTORS sums_[r][v] = from_native(D(), sums[r][v]); }
  }

  Row sums_[Rows];
  Index edge_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
