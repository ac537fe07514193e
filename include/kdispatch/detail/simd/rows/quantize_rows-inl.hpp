// The kernel of `quantize_rows`. One pass finds a row's largest magnitude, which sets the scale,
// and a second rounds the row to int8. It divides by the scale as the scalar form does, so that
// both give the same codes.
#ifndef KDISPATCH_QUANTIZE_ROWS_INL
#define KDISPATCH_QUANTIZE_ROWS_INL

#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
T quantize_one_row(const T* x, std::int8_t* codes, Index count) {
  const T scale = row_scale(largest_magnitude<T>(x, count, 0));
  if (!(scale > 0)) {
    std::fill_n(codes, count, 0);
    return scale;
  }
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    // Round ignores the rounding mode. A denormal scale is so coarse that codes may pass 127.
    const Vec<T> rounded = hn::Round(hn::Div(span.load(x), splat(scale)));
    span.store(hn::Min(hn::Max(rounded, splat<T>(-127)), splat<T>(127)), codes);
  });
  return scale;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
