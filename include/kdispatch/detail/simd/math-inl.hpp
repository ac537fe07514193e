// Exponentials and activations. Highway's Exp turns NaN into 0, and covers a range that softmax
// does not need. The float polynomials are minimax fits.

namespace kdispatch::detail::HWY_NAMESPACE {

/// By Horner's rule; the coefficients start with the constant term.
template <class T, class... Higher>
HWY_INLINE Vec<T> polynomial([[maybe_unused]] Vec<T> x, T lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial<T>(x, higher...), x, splat(lowest));
  }
}

/// Adding this rounds to a whole number n, and leaves n's exponent field in the low bits.
template <class T>
inline constexpr T exponent_rounder = std::is_same_v<T, float> ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;

/// 2^n for `rounded` = n + exponent_rounder. One below the normal range, it is exactly 0.
template <class T>
HWY_INLINE Vec<T> power_of_two(Vec<T> rounded) {
  const hn::RebindToUnsigned<Tag<T>> bits;
  constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
  return hn::BitCast(Tag<T>(), hn::ShiftLeft<mantissa_bits>(hn::BitCast(bits, rounded)));
}

/// 2^x for x in [-0.5, 0.5], within 1e-7.
template <std::same_as<float> T>
HWY_INLINE Vec<T> exp2_fraction(Vec<T> x) {
  return polynomial(x, 1.0F, 6.931469776e-1F, 2.402224209e-1F, 5.550733744e-2F, 9.671512649e-3F,
                    1.326472707e-3F);
}

/// e^x for x <= 0. It is 0 below the normal range, and NaN for NaN.
template <class T>
HWY_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  const Vec<T> rounder = splat(exponent_rounder<T>);
  const Vec<T> log2e = splat(std::numbers::log2e_v<T>);
  x = at_least(x, splat<T>(std::is_same_v<T, float> ? -88 : -709));
  const Vec<T> rounded = hn::MulAdd(x, log2e, rounder);
  const Vec<T> whole = hn::Sub(rounded, rounder);
  if constexpr (std::is_same_v<T, float>) {
    return hn::Mul(exp2_fraction<T>(hn::MulSub(x, log2e, whole)), power_of_two<T>(rounded));
  } else {
    constexpr double ln2_high = 0x1.62e42feep-1;  // short enough to multiply exactly
    constexpr double ln2_low = 0x1.a39ef35793c76p-33;
    const Vec<T> rest =
        hn::NegMulAdd(whole, splat(ln2_low), hn::NegMulAdd(whole, splat(ln2_high), x));
    const Vec<T> taylor =
        polynomial(rest, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                   1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600);
    return hn::Mul(taylor, power_of_two<T>(rounded));
  }
}

template <class V>
HWY_INLINE V relu(V x) {
  return at_least(x, hn::Zero(hn::DFromV<V>()));
}

/// x * sigmoid(z), for z of x's sign.
template <class T>
HWY_INLINE Vec<T> gated(Vec<T> x, Vec<T> z) {
  const Vec<T> small = exp_nonpositive<T>(hn::Neg(hn::Abs(z)));
  const Vec<T> finite = at_least(x, splat(std::numeric_limits<T>::lowest()));  // -inf * 0 is NaN
  const Vec<T> top = hn::IfThenElse(hn::Lt(z, splat<T>(0)), hn::Mul(finite, small), x);
  return hn::Div(top, hn::Add(small, splat<T>(1)));
}

template <class T>
HWY_INLINE Vec<T> silu(Vec<T> x) {
  return gated<T>(x, x);
}

template <class T>
HWY_INLINE Vec<T> gelu_tanh(Vec<T> x) {
  constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Vec<T> factor = polynomial<T>(hn::Mul(x, x), T(linear), T(linear * 0.044715));
  return gated<T>(x, hn::Mul(x, factor));
}

/// max(x, 0) - |x| * Q(|x|), where Q is the normal distribution's tail. Its logarithm is nearly a
/// parabola, so one polynomial and one exponential give it, with no division.
template <std::same_as<float> T>
HWY_INLINE Vec<T> gelu(Vec<T> x) {
  const Vec<T> limit = splat(10.0F);  // the tail is under 1e-22 from here on
  const Vec<T> size = hn::Abs(x);
  const Vec<T> log2_tail =
      polynomial(size, -1.0F, -1.151108796F, -4.591675754e-1F, -5.264310421e-2F, 7.303001756e-3F,
                 -3.367819012e-4F, -9.813781771e-5F, 1.999155947e-5F, -1.163300077e-6F);
  const Vec<T> rounder = splat(exponent_rounder<T>);
  const Vec<T> rounded = hn::Add(log2_tail, rounder);
  const Vec<T> fraction = hn::Sub(log2_tail, hn::Sub(rounded, rounder));
  const Vec<T> shortfall =
      hn::Mul(exp2_fraction<T>(fraction), hn::Mul(size, power_of_two<T>(rounded)));
  return hn::Sub(relu(x), hn::IfThenElseZero(hn::Lt(size, limit), shortfall));
}

/// tanh(x): a polynomial near 0, where 1 - e^-2x would cancel.
template <std::same_as<float> T>
HWY_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> one = splat(1.0F);
  const Vec<T> small = exp_nonpositive<T>(hn::Mul(hn::Abs(x), splat(-2.0F)));
  const Vec<T> far = hn::CopySign(hn::Div(hn::Sub(one, small), hn::Add(one, small)), x);
  const Vec<T> near = polynomial(hn::Mul(x, x), 1.0F, -3.333328393e-1F, 1.333149129e-1F,
                                 -5.374349806e-2F, 2.065058722e-2F, -5.717044953e-3F);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.625F)), hn::Mul(x, near), far);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
