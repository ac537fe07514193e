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

/// Each column is divided by its peak, the value of largest magnitude, so that no later arithmetic
/// overflows or underflows. The scale's sign is chosen to give the peak a negative code, since
/// signed codes reach one further below 0 than above it. A step is the distance between the values
/// of two adjacent codes, which is the magnitude of the scale.
template <std::same_as<float> T>
class ColumnQuantizer {
 public:
  using V = Vec<T>;

  HWY_INLINE ColumnQuantizer(T* columns, Index depth, int bits)
      : columns_(columns),
        depth_(depth),
        bits_(bits),
        zero_code_(static_cast<T>(1 << (bits - 1))) {}

  /// False if a weight is not finite.
  HWY_INLINE bool normalise() {
    V low = splat<T>(0), high = low, nan_unless_finite = low;
    for (Index i = 0; i < depth_; ++i) {
      low = hn::Min(row(i), low);
      high = hn::Max(row(i), high);
      nan_unless_finite = hn::Or(nan_unless_finite, hn::Sub(row(i), row(i)));
    }
    if (!hn::AllTrue(d, is_zero(nan_unless_finite))) return false;
    peak_ = hn::Abs(hn::Max(high, hn::Neg(low)));
    sign_ = hn::IfThenElse(hn::Gt(high, hn::Neg(low)), splat<T>(-1), splat<T>(1));
    const V divisor = hn::IfThenElse(is_zero(peak_), splat<T>(1), hn::Mul(sign_, peak_));
    opposite_ = hn::Div(hn::Min(high, hn::Neg(low)), hn::Abs(divisor));
    for (Index i = 0; i < depth_; ++i)
      hn::StoreU(hn::Div(row(i), divisor), d, columns_ + i * lowp_width);
    return true;
  }

  HWY_INLINE void write(T* scales, std::uint32_t* words) const {
    V scale = covering_scale(zero_code_ - 1);
    if (bits_ == 4) scale = best_4_bit_scale(scale);  // with 16 codes the choice matters
    hn::StoreU(hn::Mul(scale, sign_), d, scales);
    const V peak_steps = peak_steps_at(scale);
    const int in_group = 32 / bits_;
    for (Index first = 0; first < depth_; first += in_group, words += lowp_width) {
      auto word = hn::Zero(Bits());
      for (int i = 0; i < in_group; ++i) {
        const auto code = hn::BitCast(Bits(), code_of(product(row(first + i), peak_steps)));
        word = hn::Or(word, hn::ShiftLeftSame(code, bit_in_word(bits_, i)));
      }
      hn::StoreU(word, Bits(), words);
    }
  }

 private:
  using Bits = hn::RebindToUnsigned<Tag<T>>;
  static constexpr Tag<T> d{};

  static HWY_INLINE auto is_zero(V x) { return hn::Eq(x, splat<T>(0)); }
  /// Multiplies in a way that the compiler cannot fuse with a later addition on x86, so that
  /// instruction sets with and without FMA give the same codes.
  static HWY_INLINE V product(V a, V b) { return in_register(hn::Mul(a, b)); }
  static HWY_INLINE auto is_denormal(V x) {
    return hn::Lt(x, splat(std::numeric_limits<T>::min()));
  }

  HWY_INLINE V row(Index i) const { return hn::LoadU(d, columns_ + i * lowp_width); }

  /// Returns `peak / peak_steps`, rounded down to a bfloat16. A denormal keeps all of its bits.
  HWY_INLINE V truncated_scale(T peak_steps) const {
    const V scale = hn::Div(peak_, splat(peak_steps));
    return hn::IfThenElse(is_denormal(scale), scale,
                          hn::And(scale, hn::BitCast(d, hn::Set(Bits(), 0xFFFF0000))));
  }

  /// Returns a scale that puts the peak about `last_step` steps from 0, and at most half a step
  /// further, so that no weight is clipped. If the truncated scale is too small for that, the next
  /// larger bfloat16 is taken, or the next larger float for a denormal.
  HWY_INLINE V covering_scale(T last_step) const {
    const V scale = truncated_scale(last_step);
    const auto raised = [&](std::uint32_t by) KDISPATCH_LAMBDA {
      return hn::BitCast(d, hn::Add(hn::BitCast(Bits(), scale), hn::Set(Bits(), by)));
    };
    const auto covers =
        hn::AndNot(is_zero(scale), hn::Le(peak_steps_at(scale), splat(last_step + T{0.5})));
    return hn::IfThenElse(hn::Or(is_zero(peak_), covers), scale,
                          hn::IfThenElse(is_denormal(scale), raised(1), raised(0x10000)));
  }

  /// Returns how many steps the peak lies from 0 at this scale, up to one past the lowest code.
  HWY_INLINE V peak_steps_at(V scale) const {
    const V steps = hn::Div(peak_, hn::IfThenElse(is_zero(scale), splat<T>(1), scale));
    return hn::IfThenZeroElse(is_zero(scale), hn::Min(steps, splat(zero_code_ + 1)));
  }

  /// Rounds `value`, which is in steps, to the nearest unsigned code. No lower clamp is needed,
  /// since `raised` is always above -1 and the conversion truncates towards 0.
  HWY_INLINE auto code_of(V value) const {
    const V raised = hn::Add(value, splat(zero_code_ + T{0.5}));
    return hn::ConvertTo(hn::RebindToSigned<Tag<T>>(), hn::Min(raised, splat(2 * zero_code_ - 1)));
  }

  /// Returns each column's sum of squared errors, divided by the square of its peak.
  HWY_INLINE V squared_error(V peak_steps) const {
    V sum = splat<T>(0);
    for (Index i = 0; i < depth_; ++i) {
      const V exact = product(row(i), peak_steps);
      const V error = hn::Sub(hn::Sub(hn::ConvertTo(d, code_of(exact)), splat(zero_code_)), exact);
      sum = hn::Add(sum, product(error, error));
    }
    return hn::Div(sum, hn::Max(hn::Mul(peak_steps, peak_steps), splat<T>(1)));
  }

  /// Returns the scale of least squared error, among `best` and six that put the peak 7.25 to 8.5
  /// steps from 0. The codes stand for -8 to 7 steps. A candidate must move no weight by more than
  /// 1/14 of the peak, whether by rounding or by clipping, which is the bound that the covering
  /// scale meets. It must also keep the value of code -8 finite.
  HWY_INLINE V best_4_bit_scale(V best) const {
    V least = squared_error(peak_steps_at(best));
    for (const T aim : {8.0F, 7.25F, 7.5F, 7.75F, 8.25F, 8.5F}) {
      const V scale = truncated_scale(aim);
      const V steps = peak_steps_at(scale);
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
  T zero_code_;  ///< the unsigned code that stands for 0
  V peak_;       ///< the magnitude of the peak
  V sign_;       ///< the sign of the scale, as 1 or -1
  V opposite_;   ///< the extreme on the other side of 0, as a share of the peak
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
