// The activations, as `activated` defines them.
#ifndef KDISPATCH_ACTIVATIONS_INL
#define KDISPATCH_ACTIVATIONS_INL

#include "kdispatch/detail/kernels/epilogue.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class V>
HWY_INLINE V relu(V x) {
  return at_least(x, hn::Zero(hn::DFromV<V>()));
}

/// -|x|, but at least `floor`.
template <class T>
HWY_INLINE Vec<T> negative_of(Vec<T> x, T floor = std::numeric_limits<T>::lowest()) {
  return hn::Max(hn::Or(x, hn::SignBit(Tag<T>())), splat(floor));
}

/// x * sigmoid(z), for z of x's sign. It takes x's `negative_of`, which unlike an infinity may be
/// multiplied by 0, and -|z|.
template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> gated(const Vecs<T, Count>& x, const Vecs<T, Count>& negative,
                                const Vecs<T, Count>& exponent) {
  const auto small = exp_nonpositive<T>(exponent);
  const auto top = KDISPATCH_EACH(
      hn::IfThenElse(hn::Lt(x[i], splat<T>(0)), hn::Mul(negative[i], small[i]), x[i]));
  return KDISPATCH_EACH(hn::Div(top[i], hn::Add(small[i], splat<T>(1))));
}

template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> silu(const Vecs<T, Count>& x) {
  const auto negative = KDISPATCH_EACH(negative_of<T>(x[i]));
  return gated<T>(x, negative, negative);
}

template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> gelu_tanh(const Vecs<T, Count>& x) {
  constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto negative = KDISPATCH_EACH(negative_of<T>(x[i], -gelu_tanh_reach));
  const auto factor = polynomial<T>(KDISPATCH_EACH(hn::Mul(negative[i], negative[i])), T(linear),
                                    T(linear * 0.044715));
  return gated<T>(x, negative, KDISPATCH_EACH(hn::Mul(negative[i], factor[i])));
}

/// max(x, 0) - |x| * Q(|x|), where Q is the normal distribution's tail. Its logarithm is nearly a
/// parabola, so one polynomial and one exponential give it, with no division.
template <std::same_as<float> T, std::size_t Count>
HWY_INLINE Vecs<T, Count> gelu(const Vecs<T, Count>& x) {
  const Vec<T> rounder = splat(exponent_rounder<T>);
  // From 10 on the tail is under 1e-22, and the polynomial would soon overflow.
  const auto size = KDISPATCH_EACH(zero_from(hn::Abs(x[i]), splat(10.0F)));
  const auto log2_tail =
      polynomial<T>(size, -1.0F, -1.151108796F, -4.591675754e-1F, -5.264310421e-2F, 7.303001756e-3F,
                    -3.367819012e-4F, -9.813781771e-5F, 1.999155947e-5F, -1.163300077e-6F);
  const auto rounded = KDISPATCH_EACH(hn::Add(log2_tail[i], rounder));
  const auto fraction = KDISPATCH_EACH(hn::Sub(log2_tail[i], hn::Sub(rounded[i], rounder)));
  const auto factor = KDISPATCH_EACH(hn::Mul(size[i], power_of_two<T>(rounded[i])));
  const auto mantissa = exp2_fraction<T>(fraction);
  return KDISPATCH_EACH(hn::NegMulAdd(mantissa[i], factor[i], relu(x[i])));
}

/// `y` may be `x`.
template <class T>
HWY_NOINLINE void activate_row(const T* x, T* y, Index count, Activation activation) {
  const auto store = [&](auto span, Vec<T> result) KDISPATCH_LAMBDA { span.store(result, y); };
  switch (activation) {
    case Activation::None: return map_row(x, y, count, [](Vec<T> v) KDISPATCH_LAMBDA { return v; });
    case Activation::Relu:
      return map_row(x, y, count, [](Vec<T> v) KDISPATCH_LAMBDA { return relu(v); });
    case Activation::Silu:
      return map_side_by_side(
          x, count, [](const auto& v) KDISPATCH_LAMBDA { return silu<T>(v); }, store);
    case Activation::GeluTanh:
      return map_side_by_side(
          x, count, [](const auto& v) KDISPATCH_LAMBDA { return gelu_tanh<T>(v); }, store);
    case Activation::Gelu:
      if constexpr (std::is_same_v<T, float>) {
        map_side_by_side(
            x, count, [](const auto& v) KDISPATCH_LAMBDA { return gelu<T>(v); }, store);
      } else {  // full double precision is the math library's job
        for (Index i = 0; i < count; ++i) y[i] = activated(x[i], activation);
      }
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
