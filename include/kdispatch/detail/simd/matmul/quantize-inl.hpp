// The kernel of `quantize_weights`. It picks the scale of each block and rounds the weights to
// codes, with a column in each lane. With 4 bits it tries several scales, and keeps the one of
// least squared error.
#ifndef KDISPATCH_QUANTIZE_INL
#define KDISPATCH_QUANTIZE_INL

#include <limits>

#include "kdispatch/detail/kernels/packed_layout.hpp"
#include "kdispatch/detail/kernels/quantize.hpp"
#include "kdispatch/detail/simd/rows/convert-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Each column is divided by its peak, the value of largest magnitude, so that no later step
/// overflows or underflows. The peak gets a negative code, since there is one more of those.
template <std::same_as<float> T>
class ColumnQuantizer {
 public:
  using V = Vec<T>;

  HWY_INLINE ColumnQuantizer(T* columns, Index depth, int bits)
      : columns_(columns), depth_(depth), bits_(bits), middle_(static_cast<T>(1 << (bits - 1))) {}

  /// False if a weight is not finite.
  HWY_INLINE bool normalise() {
    V low = splat<T>(0), high = low, poison = low;
    for (Index i = 0; i < depth_; ++i) {
      low = hn::Min(row(i), low);
      high = hn::Max(row(i), high);
      poison = hn::Or(poison, hn::Sub(row(i), row(i)));
    }
    if (!hn::AllTrue(d, is_zero(poison))) return false;
    peak_ = hn::Abs(hn::Max(high, hn::Neg(low)));
    sign_ = hn::IfThenElse(hn::Gt(high, hn::Neg(low)), splat<T>(-1), splat<T>(1));
    const V divisor = hn::IfThenElse(is_zero(peak_), splat<T>(1), hn::Mul(sign_, peak_));
    opposite_ = hn::Div(hn::Min(high, hn::Neg(low)), hn::Abs(divisor));
    for (Index i = 0; i < depth_; ++i)
      hn::StoreU(hn::Div(row(i), divisor), d, columns_ + i * lowp_width);
    return true;
  }

  HWY_INLINE void write(T* scales, std::uint32_t* words) const {
    V scale = covering_scale(middle_ - 1);
    if (bits_ == 4) scale = refined(scale);  // with 16 codes the choice matters
    hn::StoreU(hn::Mul(scale, sign_), d, scales);
    const V steps = steps_of(scale);
    const int in_group = 32 / bits_;
    for (Index first = 0; first < depth_; first += in_group, words += lowp_width) {
      auto word = hn::Zero(Bits());
      for (int i = 0; i < in_group; ++i) {
        const auto code = hn::BitCast(Bits(), code_of(product(row(first + i), steps)));
        word = hn::Or(word, hn::ShiftLeftSame(code, bit_in_word(bits_, i)));
      }
      hn::StoreU(word, Bits(), words);
    }
  }

 private:
  using Bits = hn::RebindToUnsigned<Tag<T>>;
  static constexpr Tag<T> d{};

  static HWY_INLINE auto is_zero(V x) { return hn::Eq(x, splat<T>(0)); }
  /// On x86 it is never fused with an addition, so that all instruction sets there agree.
  static HWY_INLINE V product(V a, V b) { return in_register(hn::Mul(a, b)); }
  static HWY_INLINE auto is_denormal(V x) {
    return hn::Lt(x, splat(std::numeric_limits<T>::min()));
  }

  HWY_INLINE V row(Index i) const { return hn::LoadU(d, columns_ + i * lowp_width); }

  /// The bfloat16 nearest below `peak / steps`. A denormal keeps all of its bits.
  HWY_INLINE V coarse_scale(T steps) const {
    const V scale = hn::Div(peak_, splat(steps));
    return hn::IfThenElse(is_denormal(scale), scale,
                          hn::And(scale, hn::BitCast(d, hn::Set(Bits(), 0xFFFF0000))));
  }

  /// A scale at which nothing up to the peak lies more than half a step beyond code `steps`.
  HWY_INLINE V covering_scale(T steps) const {
    const V scale = coarse_scale(steps);
    const auto raised = [&](std::uint32_t by) KDISPATCH_LAMBDA {
      return hn::BitCast(d, hn::Add(hn::BitCast(Bits(), scale), hn::Set(Bits(), by)));
    };
    const auto covers = hn::AndNot(is_zero(scale), hn::Le(steps_of(scale), splat(steps + T{0.5})));
    return hn::IfThenElse(hn::Or(is_zero(peak_), covers), scale,
                          hn::IfThenElse(is_denormal(scale), raised(1), raised(0x10000)));
  }

  /// How many steps the peak is from 0.
  HWY_INLINE V steps_of(V scale) const {
    const V steps = hn::Div(peak_, hn::IfThenElse(is_zero(scale), splat<T>(1), scale));
    return hn::IfThenZeroElse(is_zero(scale), hn::Min(steps, splat(middle_ + 1)));
  }

  /// The sum is above -1, which the conversion takes to 0.
  HWY_INLINE auto code_of(V steps) const {
    const V raised = hn::Add(steps, splat(middle_ + T{0.5}));
    return hn::ConvertTo(hn::RebindToSigned<Tag<T>>(), hn::Min(raised, splat(2 * middle_ - 1)));
  }

  /// In units of the peak, squared.
  HWY_INLINE V squared_error(V steps) const {
    V sum = splat<T>(0);
    for (Index i = 0; i < depth_; ++i) {
      const V exact = product(row(i), steps);
      const V error = hn::Sub(hn::Sub(hn::ConvertTo(d, code_of(exact)), splat(middle_)), exact);
      sum = hn::Add(sum, product(error, error));
    }
    return hn::Div(sum, hn::Max(hn::Mul(steps, steps), splat<T>(1)));
  }

  /// The scale of least squared error, of those that clip no more than the first one rounds.
  HWY_INLINE V refined(V best) const {
    V least = squared_error(steps_of(best));
    for (const T aim : {8.0F, 7.25F, 7.5F, 7.75F, 8.25F, 8.5F}) {
      const V scale = coarse_scale(aim);
      const V steps = steps_of(scale);
      const V error = squared_error(steps);
      const V clipped =
          hn::Max(hn::Sub(steps, splat<T>(8)), hn::Sub(product(opposite_, steps), splat<T>(7)));
      const auto allowed = hn::And(
          hn::And(hn::Ge(steps, splat<T>(7)), hn::Le(hn::Mul(clipped, splat<T>(14)), steps)),
          hn::Le(scale, splat(std::numeric_limits<T>::max() / 8)));
      const auto better = hn::And(allowed, hn::Lt(error, least));
      best = hn::IfThenElse(better, scale, best);
      least = hn::IfThenElse(better, error, least);
    }
    return best;
  }

  T* columns_;
  Index depth_;
  int bits_;
  T middle_;
  V peak_;      ///< its magnitude
  V sign_;      ///< of the scale
  V opposite_;  ///< the extreme on the other side of 0, as a share of the peak
};

template <class B, class T = float>
bool quantize_block(const QuantizeBlock<B>& block) {
  if (block.depth < block.padded_depth || block.cols < lowp_width)
    std::fill_n(block.scratch, block.padded_depth * lowp_width, 0.0F);
  const Matrix<T> rows{block.scratch, lowp_width, 1};
  if constexpr (Half<B>) {
    convert_matrix<B, T>(block.weights, rows, block.depth, block.cols);
  } else {
    copy_matrix<T>(block.weights, rows, block.depth, block.cols);
  }
  for (Index col = 0; col < lowp_width; col += lanes<T>) {
    ColumnQuantizer<T> columns(block.scratch + col, block.padded_depth, block.bits);
    if (!columns.normalise()) return false;
    columns.write(block.scales + col, reinterpret_cast<std::uint32_t*>(block.groups) + col);
  }
  return true;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
