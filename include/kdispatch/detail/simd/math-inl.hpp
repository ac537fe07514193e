// Exponentials. Highway's Exp turns NaN into 0, and covers a range that softmax
// does not need. The float polynomials are minimax fits.
#ifndef KDISPATCH_MATH_INL
#define KDISPATCH_MATH_INL

#include <limits>
#include <numbers>

#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Vectors that go through a function side by side. One alone is a chain of dependent steps that
/// is too long for the CPU to overlap with the next. GCC 16 crashes unless `Count` is `auto`.
template <class T, auto Count>
using Vecs = Registers<Vec<T>, Count>;

inline constexpr std::size_t side_count = is_fallback ? 1 : 4;

/// {step(0), step(1), ...}, computed in this order.
template <class T, std::size_t Count, class Step>
HWY_INLINE Vecs<T, Count> side_by_side(const Step& step) {
  Vecs<T, Count> result;
  KDISPATCH_UNROLL
  for (std::size_t i = 0; i < Count; ++i) result[i] = in_register(step(i));
  return result;
}

#define KDISPATCH_EACH(...) \
  side_by_side<T, Count>([&](std::size_t i) KDISPATCH_LAMBDA { return __VA_ARGS__; })

/// min(value, ceiling), but NaN where `value` is.
template <class V>
HWY_INLINE V at_most(V value, V ceiling) {
  return hn::IfThenElse(hn::Gt(value, ceiling), ceiling, value);
}

/// By Horner's rule; the coefficients start with the constant term.
template <class T, std::size_t Count, class... Higher>
HWY_INLINE Vecs<T, Count> polynomial(const Vecs<T, Count>& x, T lowest, T next, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return KDISPATCH_EACH(hn::MulAdd(splat(next), x[i], splat(lowest)));
  } else {
    const auto rest = polynomial<T>(x, next, higher...);
    return KDISPATCH_EACH(hn::MulAdd(rest[i], x[i], splat(lowest)));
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
template <std::same_as<float> T, std::size_t Count>
HWY_INLINE Vecs<T, Count> exp2_fraction(const Vecs<T, Count>& x) {
  return polynomial<T>(x, 1.0F, 6.931469776e-1F, 2.402224209e-1F, 5.550733744e-2F, 9.671512649e-3F,
                       1.326472707e-3F);
}

/// e^x for x <= 0. It is 0 below the normal range, and NaN for NaN. A positive x works too, as long
/// as the result stays under half of the largest number.
template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> exp_nonpositive(const Vecs<T, Count>& unbounded) {
  const Vec<T> rounder = splat(exponent_rounder<T>);
  const Vec<T> log2e = splat(std::numbers::log2e_v<T>);
  const auto x =
      KDISPATCH_EACH(at_least(unbounded[i], splat<T>(std::is_same_v<T, float> ? -88 : -709)));
  const auto rounded = KDISPATCH_EACH(hn::MulAdd(x[i], log2e, rounder));
  const auto whole = KDISPATCH_EACH(hn::Sub(rounded[i], rounder));
  Vecs<T, Count> mantissa;
  if constexpr (std::is_same_v<T, float>) {
    mantissa = exp2_fraction<T>(KDISPATCH_EACH(hn::MulSub(x[i], log2e, whole[i])));
  } else {
    const Vec<T> ln2_high = splat(0x1.62e42feep-1);  // short enough to multiply exactly
    const Vec<T> ln2_low = splat(0x1.a39ef35793c76p-33);
    const auto rest =
        KDISPATCH_EACH(hn::NegMulAdd(whole[i], ln2_low, hn::NegMulAdd(whole[i], ln2_high, x[i])));
    mantissa =
        polynomial<T>(rest, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                      1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600);
  }
  return KDISPATCH_EACH(hn::Mul(mantissa[i], power_of_two<T>(rounded[i])));
}

template <class T>
HWY_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  return exp_nonpositive<T>(Vecs<T, 1>{x})[0];
}

/// e^(x - max)
template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> exp_below(const Vecs<T, Count>& x, Vec<T> max) {
  return exp_nonpositive<T>(KDISPATCH_EACH(hn::Sub(x[i], max)));
}

/// `Count` neighbouring vectors of a row, from `span` on. Only a lone vector may be an edge.
template <class T, std::size_t Count, class Span>
struct SpanGroup {
  Span span;

  HWY_INLINE Vec<T> load(const T* row, std::size_t i) const {
    return span.load(row + i * lanes<T>);
  }
  HWY_INLINE void store(Vec<T> vector, T* row, std::size_t i) const {
    span.store(vector, row + i * lanes<T>);
  }
  HWY_INLINE void store(const Vecs<T, Count>& vectors, T* row) const {
    KDISPATCH_UNROLL
    for (std::size_t i = 0; i < Count; ++i) store(vectors[i], row, i);
  }
};

/// Calls `body(group)` for each `side_count` vectors of a row, and then for each that remains. With
/// `Doubled`, it starts with groups of twice as many.
template <class T, bool Doubled = false, class Body>
HWY_INLINE void for_each_span_group(Index count, const Body& body) {
  constexpr Index group = side_count * lanes<T>;
  Index at = 0;
  if constexpr (side_count > 1 && Doubled) {
    for (; at + 2 * group <= count; at += 2 * group)
      body(SpanGroup<T, 2 * side_count, WholeSpan<T>>{{at}});
  }
  if constexpr (side_count > 1) {
    for (; at + group <= count; at += group) body(SpanGroup<T, side_count, WholeSpan<T>>{{at}});
  }
  for (; at < count; at += lanes<T>)
    body(SpanGroup<T, 1, EdgeSpan<T>>{{at, std::min(count - at, lanes<T>)}});
}

/// Maps several vectors side by side, and calls `done(span, result)` for each. Lanes past the end
/// may hold 0.
template <class T, class Function, class Done>
HWY_INLINE void map_side_by_side(const T* x, Index count, const Function& function,
                                 const Done& done) {
  const auto map = [&]<std::size_t Count, class Span>(SpanGroup<T, Count, Span> group)
                       KDISPATCH_LAMBDA {
                         const auto results = function(KDISPATCH_EACH(group.load(x, i)));
                         KDISPATCH_UNROLL
                         for (std::size_t i = 0; i < Count; ++i, group.span.offset += lanes<T>)
                           done(group.span, results[i]);
                       };
  for_each_span_group<T>(count, map);
}

/// `size`, or 0 from `limit` on: an argument that keeps a polynomial finite where it is not used.
template <class V>
HWY_INLINE V zero_from(V size, V limit) {
  return hn::IfThenElseZero(hn::Lt(size, limit), size);
}

/// tanh(x): a polynomial near 0, where 1 - e^-2x would cancel.
template <std::same_as<float> T>
HWY_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> one = splat(1.0F);
  const Vec<T> limit = splat(0.625F);
  const Vec<T> size = hn::Abs(x);
  const Vec<T> decay = exp_nonpositive<T>(hn::Mul(size, splat(-2.0F)));
  const Vec<T> outer = hn::Div(hn::Sub(one, decay), hn::Add(one, decay));
  const Vec<T> inner = zero_from(size, limit);
  const Vec<T> slope =
      polynomial<T>(Vecs<T, 1>{hn::Mul(inner, inner)}, 1.0F, -3.333328393e-1F, 1.333149129e-1F,
                    -5.374349806e-2F, 2.065058722e-2F, -5.717044953e-3F)[0];
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, limit), hn::Mul(inner, slope), outer), x);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
