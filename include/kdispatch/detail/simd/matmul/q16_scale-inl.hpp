// Finds the scales with which blocks of floats become 16-bit codes, as kernels/q16.hpp describes.
//
// One pass measures a block, and a second writes its codes. Each vector lane stands for one block
// while its scale is computed. If the squares of any block would overflow or vanish, a `Careful`
// variant starts again, and first multiplies that block by a power of two. It gives the other
// blocks the same bits as the usual variant does.
#ifndef KDISPATCH_Q16_SCALE_INL
#define KDISPATCH_Q16_SCALE_INL

#include <bit>
#include <limits>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/simd/dot_products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// The size of the block in each lane.
template <class D>
struct BlockSizes {
  using V = hn::Vec<D>;
  using Ints = hn::RebindToSigned<D>;

  HWY_INLINE BlockSizes() : largest(hn::Zero(Ints())), squares(hn::Zero(D())) {}

  HWY_INLINE void add(V x) {
    largest = hn::Max(largest, hn::BitCast(Ints(), hn::Abs(x)));
    squares = hn::MulAdd(x, x, squares);
  }

  HWY_INLINE void add(const BlockSizes& more) {
    largest = hn::Max(largest, more.largest);
    squares = hn::Add(squares, more.squares);
  }

  HWY_INLINE bool is_ordinary() const { return hn::AllFalse(Ints(), hn::Or(huge(), tiny())); }

  /// The power of two that brings each block into the ordinary range.
  HWY_INLINE V prescale() const {
    const D d;
    return hn::IfThenElse(
        hn::RebindMask(d, huge()), hn::Set(d, 0x1p-72F),
        hn::IfThenElse(hn::RebindMask(d, tiny()), hn::Set(d, 0x1p100F), hn::Set(d, 1.0F)));
  }

  hn::Vec<Ints> largest;  ///< the bits of the largest magnitude, among which NaN comes last
  V squares;

 private:
  static HWY_INLINE auto bits(float x) { return hn::Set(Ints(), std::bit_cast<std::int32_t>(x)); }
  HWY_INLINE auto huge() const { return hn::Gt(largest, bits(0x1p50F)); }
  HWY_INLINE auto tiny() const {
    return hn::And(hn::Lt(largest, bits(0x1p-50F)), hn::Gt(largest, bits(0)));
  }
};

/// What each block is multiplied by to give its codes, and the scale that turns them back.
template <class D>
struct Q16Scaling {
  using V = hn::Vec<D>;

  /// `sizes` are those of the blocks times `prescale`, which only a `Careful` scaling reads.
  template <bool Careful>
  HWY_INLINE Q16Scaling(std::bool_constant<Careful> /*careful*/, const BlockSizes<D>& sizes,
                        [[maybe_unused]] V prescale) {
    const D d;
    V step = hn::Max(hn::Mul(hn::Sqrt(sizes.squares), hn::Set(d, 1 / q16_norm_limit)),
                     hn::Mul(hn::BitCast(d, sizes.largest), hn::Set(d, 1 / q16_code_limit)));
    scale = step;
    if constexpr (Careful) {
      // A denormal scale has few bits. It is rounded up, and the codes are made to match it.
      using Limits = std::numeric_limits<float>;
      scale = hn::Div(step, prescale);
      const auto too_small =
          hn::And(hn::Lt(scale, hn::Set(d, Limits::min())), hn::Lt(hn::Mul(scale, prescale), step));
      scale = hn::Add(scale, hn::IfThenElseZero(too_small, hn::Set(d, Limits::denorm_min())));
      step = hn::Max(step, hn::Mul(scale, prescale));
      scale = hn::Add(scale, hn::Sub(sizes.squares, sizes.squares));  // NaN unless it is finite
    }
    factor = hn::Div(hn::Set(d, 1.0F), hn::Max(step, hn::Set(d, 0x1p-100F)));
  }

  V factor;
  V scale;
};

/// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits of each lane.
HWY_INLINE Vec<std::int32_t> rounded_codes(Vec<float> x, Vec<float> factor) {
  return cast_to<std::int32_t>(hn::MulAdd(x, factor, splat(0x1.8p23F)));
}

/// In each lane, a word of two codes.
HWY_INLINE Vec<std::int32_t> code_pairs(Vec<std::int32_t> low, Vec<std::int32_t> high) {
  return hn::Or(hn::And(low, splat(0xFFFF)),
                cast_to<std::int32_t>(hn::ShiftLeft<16>(cast_to<std::uint32_t>(high))));
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
