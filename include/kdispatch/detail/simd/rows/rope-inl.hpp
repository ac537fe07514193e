// The kernels of the rotary embedding: one computes a token's sines and cosines, and two rotate a
// head, one for each way of pairing its elements. `RopeKernels` in kernels/rows.hpp is their
// contract.
#ifndef KDISPATCH_ROPE_INL
#define KDISPATCH_ROPE_INL

#include <cassert>

#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Evaluates Taylor series at half the angle, which lies in [-pi/2, pi/2], and then applies the
/// double-angle formulas.
template <class T>
void sin_cos(T* sines, T* cosines, Index count) {
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    const Vec<T> half = hn::Mul(span.load(sines), splat(std::numbers::pi_v<T>));
    const Vecs<T, 1> square{hn::Mul(half, half)};
    const Vec<T> sine =
        hn::Mul(half, polynomial<T>(square, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040,
                                    1.0F / 362880, -1.0F / 39916800, 1.0F / 6227020800.0F)[0]);
    const Vec<T> cosine = polynomial<T>(square, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720,
                                        1.0F / 40320, -1.0F / 3628800, 1.0F / 479001600.0F)[0];
    span.store(hn::Mul(hn::Add(sine, sine), cosine), sines);
    span.store(hn::Mul(hn::Sub(cosine, sine), hn::Add(cosine, sine)), cosines);
  });
}

template <class T>
void rotate_halves(const T* x, T* y, const T* sines, const T* cosines, Index count) {
  assert(count % 2 == 0);
  const Index half = count / 2;
  for_each_span<T>(half, [&](auto span) KDISPATCH_LAMBDA {
    const Vec<T> first = span.load(x);
    const Vec<T> second = span.load(x + half);
    const Vec<T> sine = span.load(sines);
    const Vec<T> cosine = span.load(cosines);
    span.store(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), y);
    span.store(hn::MulAdd(first, sine, hn::Mul(second, cosine)), y + half);
  });
}

template <class T>
void rotate_interleaved(const T* x, T* y, const T* sines, const T* cosines, Index count) {
  assert(count % 2 == 0);
#if HWY_TARGET == HWY_SCALAR
  for (Index i = 0; i < count; i += 2) rotate_halves(x + i, y + i, sines + i + 1, cosines + i, 2);
#else
  // The count is even, so an edge vector keeps its pairs together too.
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    const Vec<T> pairs = span.load(x);
    span.store(hn::MulAdd(hn::Reverse2(Tag<T>(), pairs), span.load(sines),
                          hn::Mul(pairs, span.load(cosines))),
               y);
  });
#endif
}

template <class T>
inline constexpr RopeKernels<T> rope_table{sin_cos<T>, rotate_halves<T>, rotate_interleaved<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
