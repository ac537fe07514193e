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

template <class T, std::size_t Count>
HWY_INLINE Vecs<T, Count> logistic(const Vecs<T, Count>& x) {
  const Vec<T> one = splat<T>(1);
  const auto small = exp_nonpositive<T>(KDISPATCH_EACH(hn::Or(x[i], hn::SignBit(Tag<T>()))));
  return KDISPATCH_EACH(
      hn::Div(hn::IfThenElse(hn::Lt(x[i], splat<T>(0)), small[i], one), hn::Add(small[i], one)));
}

/// max(x, 0) + log(1 + t), where t is exp(-|x|). That logarithm is 2 atanh(s) for s = t / (2 + t),
/// and the series of atanh converges fast because s is at most 1/3.
template <std::same_as<float> T, std::size_t Count>
HWY_INLINE Vecs<T, Count> softplus(const Vecs<T, Count>& x) {
  const auto t = exp_nonpositive<T>(KDISPATCH_EACH(hn::Or(x[i], hn::SignBit(Tag<T>()))));
  const auto s = KDISPATCH_EACH(hn::Div(t[i], hn::Add(t[i], splat(2.0F))));
  const auto series = polynomial<T>(KDISPATCH_EACH(hn::Mul(s[i], s[i])), 2.0F, 2.0F / 3, 2.0F / 5,
                                    2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return KDISPATCH_EACH(hn::MulAdd(s[i], series[i], relu(x[i])));
}

/// The square of exp(x / 2), which overflows and becomes denormal where exp(x) should.
template <std::same_as<float> T, std::size_t Count>
HWY_INLINE Vecs<T, Count> exponential(const Vecs<T, Count>& x) {
  const auto root =
      exp_nonpositive<T>(KDISPATCH_EACH(at_most(hn::Mul(x[i], splat(0.5F)), splat(64.0F))));
  return KDISPATCH_EACH(hn::Mul(root[i], root[i]));
}

template <class T>
HWY_INLINE Vec<T> clamped(Vec<T> x, T low, T high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

template <class T>
HWY_INLINE Vec<T> hard_swish(Vec<T> x) {
  const Vec<T> bounded = at_least(x, splat<T>(-3));
  const Vec<T> gate = hn::Mul(hn::Add(bounded, splat<T>(3)), splat(T{1} / 6));
  return hn::Mul(bounded, hn::Min(gate, splat<T>(1)));
}

/// Only what is negative meets the slope, or a large one could overflow.
template <class T>
HWY_INLINE Vec<T> leaky_relu(Vec<T> x, T slope) {
  return hn::MulAdd(hn::Min(x, splat<T>(0)), splat(slope), relu(x));
}

/// `y` may be `x`.
template <class T>
HWY_NOINLINE void activate_row(const T* x, T* y, Index count, Activator<T> activation) {
  const auto each = [&](const auto& function) KDISPATCH_LAMBDA { map_row(x, y, count, function); };
  const auto together = [&](const auto& function) KDISPATCH_LAMBDA {
    map_side_by_side(x, count, function,
                     [&](auto span, Vec<T> result) KDISPATCH_LAMBDA { span.store(result, y); });
  };
  switch (activation.kind) {
    case Activation::None: return each([](Vec<T> v) KDISPATCH_LAMBDA { return v; });
    case Activation::Relu: return each([](Vec<T> v) KDISPATCH_LAMBDA { return relu(v); });
    case Activation::Relu6:
      return each([](Vec<T> v) KDISPATCH_LAMBDA { return clamped<T>(v, 0, 6); });
    case Activation::HardSwish:
      return each([](Vec<T> v) KDISPATCH_LAMBDA { return hard_swish<T>(v); });
    case Activation::LeakyRelu:
      return each([=](Vec<T> v)
                      KDISPATCH_LAMBDA { return leaky_relu(v, activation.negative_slope); });
    case Activation::SquaredRelu:
      return each([](Vec<T> v) KDISPATCH_LAMBDA { return hn::Mul(relu(v), relu(v)); });
    case Activation::Silu:
      return together([](const auto& v) KDISPATCH_LAMBDA { return silu<T>(v); });
    case Activation::Sigmoid:
      return together([](const auto& v) KDISPATCH_LAMBDA { return logistic<T>(v); });
    case Activation::GeluTanh:
      return together([](const auto& v) KDISPATCH_LAMBDA { return gelu_tanh<T>(v); });
    case Activation::Gelu:
      if constexpr (std::is_same_v<T, float>)
        return together([](const auto& v) KDISPATCH_LAMBDA { return gelu<T>(v); });
      break;
    case Activation::Softplus:
      if constexpr (std::is_same_v<T, float>)
        return together([](const auto& v) KDISPATCH_LAMBDA { return softplus<T>(v); });
      break;
    case Activation::Exp:
      if constexpr (std::is_same_v<T, float>)
        return together([](const auto& v) KDISPATCH_LAMBDA { return exponential<T>(v); });
      break;
    case Activation::Tanh:  // beyond 16 it is 1, and far beyond its exponent would overflow
      if constexpr (std::is_same_v<T, float>)
        return each([](Vec<T> v) KDISPATCH_LAMBDA { return tanh<T>(clamped<T>(v, -16, 16)); });
  }
  // Full double precision is the math library's job.
  for (Index i = 0; i < count; ++i) y[i] = activated(x[i], activation);
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
