// Arm's i8mm in a register tile.
//
// `smmla` multiplies two rows of A by two columns of B, eight bytes deep, and so does twice the
// work of `sdot`. Its sums are a 2 x 2 square, where a tile's are four columns of one row. So a
// tile turns each two of its rows into two squares before its steps, and back afterwards.
#ifndef KDISPATCH_SQUARES_INL
#define KDISPATCH_SQUARES_INL

#include "kdispatch/detail/simd/dot_products-inl.hpp"
#include "kdispatch/detail/simd/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <std::size_t Vectors, std::size_t Rows>
using IntegerSums = Registers<Vecs<std::int32_t, Vectors>, Rows>;

/// Turns each two rows of sums into two squares, or back.
template <std::size_t Vectors, std::size_t Rows>
HWY_INLINE void exchange_halves(IntegerSums<Vectors, Rows>& sums) {
  const Tag<std::int64_t> halves;
  KDISPATCH_UNROLL
  for (std::size_t r = 1; r < Rows; r += 2) {
    KDISPATCH_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) {
      const auto both =
          interleaved(hn::BitCast(halves, sums[r - 1][v]), hn::BitCast(halves, sums[r][v]));
      sums[r - 1][v] = cast_to<std::int32_t>(both[0]);
      sums[r][v] = cast_to<std::int32_t>(both[1]);
    }
  }
}

/// Adds eight steps of K to the squares, of which there is an even number of rows. `a_at(r)` points
/// to a row's bytes. `columns(v)` gives two words of each of four columns, `interleaved`.
template <std::size_t Vectors, std::size_t Rows, class RowAt, class Columns>
HWY_INLINE void add_squares(IntegerSums<Vectors, Rows>& sums, const RowAt& a_at,
                            const Columns& columns) {
  static_assert(Rows % 2 == 0);
  constexpr std::size_t pairs = Rows / 2;
  const auto bytes = [&](int r) KDISPATCH_LAMBDA {
    std::int64_t word = 0;
    std::memcpy(&word, a_at(r), sizeof(word));
    return splat(word);
  };
  Vecs<std::int32_t, pairs> a;
  KDISPATCH_UNROLL
  for (std::size_t i = 0; i < pairs; ++i)
    a[i] = cast_to<std::int32_t>(interleaved(bytes(2 * i), bytes(2 * i + 1))[0]);
  KDISPATCH_UNROLL
  for (std::size_t v = 0; v < Vectors; ++v) {
    limit_hoisting();
    const auto b = columns(v);
    KDISPATCH_UNROLL
    for (std::size_t r = 0; r < Rows; ++r)
      sums[r][v] = add_byte_squares(sums[r][v], a[r / 2], b[r % 2]);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
