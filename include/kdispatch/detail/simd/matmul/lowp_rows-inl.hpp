// Around the low-precision tile: the rows of A become integers, and integer sums become floats.
#ifndef KDISPATCH_LOWP_ROWS_INL
#define KDISPATCH_LOWP_ROWS_INL

#include <cmath>

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(from, at)` for each piece of `step` elements, and for the rest padded with `filler`.
template <class T, class Body>
HWY_INLINE void for_each_padded(const T* row, Index count, Index step, T filler, const Body& body) {
  std::array<T, longest_run> rest;
  for (Index at = 0; at < count; at += step) {
    const bool whole = at + step <= count;
    if (!whole) std::fill(std::copy(row + at, row + count, rest.begin()), rest.end(), filler);
    body(whole ? row + at : rest.data(), at);
  }
}

template <class Code, class V>
HWY_INLINE void store_codes(V codes, std::byte* row, Index at) {
  const hn::Rebind<Code, hn::DFromV<V>> d;
  hn::StoreU(hn::DemoteTo(d, codes), d, reinterpret_cast<Code*>(row) + at);
}

/// A run that holds NaN or an infinity gets a scale of NaN.
template <class Codec, class T = float, class Code = typename Codec::Element>
void quantize_row(const T* a, Index k, Index run, std::byte* codes, Matrix<RunSummary> summaries) {
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> di;
  for_each_padded<T>(a, k, run, 0, [&](const T* from, Index first) KDISPATCH_LAMBDA {
    RunSummary& summary = *std::exchange(summaries.data, summaries.data + summaries.col);
    // As integers, magnitudes keep their order, and NaN comes last.
    auto sizes = hn::BitCast(di, splat<T>(least_quantized_range));
    for (Index at = 0; at < run; at += lanes<T>)
      sizes = hn::Max(sizes, hn::BitCast(di, hn::Abs(hn::LoadU(d, from + at))));
    const auto largest = std::bit_cast<T>(max_of(sizes));
    if (!std::isfinite(largest)) {
      std::memset(codes + first * sizeof(Code), 0, run * sizeof(Code));
      summary = {std::numeric_limits<T>::quiet_NaN(), 0, 0};
      return;
    }
    const Vec<T> factor = splat(127 / largest);
    auto sum = hn::Zero(di);
    for (Index at = 0; at < run; at += lanes<T>) {
      // Round ignores the rounding mode, which NearestInt may follow.
      const auto rounded = hn::NearestInt(hn::Round(hn::Mul(hn::LoadU(d, from + at), factor)));
      sum = hn::Add(sum, rounded);
      store_codes<Code>(rounded, codes, first + at);
    }
    const std::int32_t total = sum_of(sum);
    summary = {largest * (T{1} / 127), total, Codec::start(total)};
  });
}

/// Pads to a whole vector, or a whole group if that is more.
template <class Code, class T = std::int32_t>
std::uint32_t shift_row(const std::uint8_t* a, Index k, int flip, int shift, std::byte* codes) {
  const hn::Rebind<std::uint8_t, Tag<T>> bytes;
  constexpr Index step = std::max<Index>(lanes<T>, 4);
  Vec<T> sum = splat<T>(0);
  const auto zero = static_cast<std::uint8_t>(shift ^ flip);
  for_each_padded(a, k, step, zero, [&](const std::uint8_t* from, Index first) KDISPATCH_LAMBDA {
    for (Index at = 0; at < step; at += lanes<T>) {
      const Vec<T> wide = hn::PromoteTo(Tag<T>(), hn::LoadU(bytes, from + at));
      const Vec<T> shifted = hn::Sub(hn::Xor(wide, splat<T>(flip)), splat<T>(shift));
      sum = hn::Add(sum, shifted);
      store_codes<Code>(shifted, codes, first + at);
    }
  });
  return static_cast<std::uint32_t>(sum_of(sum));
}

/// Takes whole vectors, past `cols` too.
template <class T>
void correct_row(T* sums, Index cols, std::uint32_t row_sum, const Correction& shared) {
  const Correction correction = shared;
  const hn::RebindToUnsigned<Tag<T>> du;
  for (Index at = 0; at < cols; at += lanes<T>) {
    auto sum = hn::BitCast(du, hn::LoadU(Tag<T>(), sums + at));
    sum = hn::Add(sum, hn::LoadU(du, correction.column_terms + at));
    sum = hn::Sub(sum, hn::Mul(hn::Set(du, row_sum), hn::LoadU(du, correction.zero_points + at)));
    Vec<T> result = cast_to<T>(sum);
    if (correction.scales != nullptr) {
      result = hn::Mul(hn::ConvertTo(Tag<T>(), cast_to<std::int32_t>(sum)),
                       hn::LoadU(Tag<T>(), correction.scales + at));
    }
    hn::StoreU(result, Tag<T>(), sums + at);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
