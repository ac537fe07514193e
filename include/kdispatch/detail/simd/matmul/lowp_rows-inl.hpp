// Around the low-precision tile: the rows of A become integers, and integer sums become floats.
#ifndef KDISPATCH_LOWP_ROWS_INL
#define KDISPATCH_LOWP_ROWS_INL

#include <cmath>

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"
#include "kdispatch/detail/simd/rows/quantize_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(from, at)` for each piece of `step` elements, and for the rest padded with `filler`.
template <class T, class Body>
HWY_INLINE void for_each_padded(const T* row, Index count, Index step, T filler, const Body& body) {
  std::array<T, longest_coarse_run> rest;
  for (Index at = 0; at < count; at += step) {
    const bool whole = at + step <= count;
    if (!whole)
      std::fill(std::copy(row + at, row + count, rest.begin()), rest.begin() + step, filler);
    body(whole ? row + at : rest.data(), at);
  }
}

template <class Code, class V>
HWY_INLINE void store_codes(V codes, std::byte* row, Index at) {
  const hn::Rebind<Code, hn::DFromV<V>> d;
  hn::StoreU(hn::DemoteTo(d, codes), d, reinterpret_cast<Code*>(row) + at);
}

/// Stores the codes of `count` elements times `factor`, and returns the sums of their lanes. With
/// two digits, it takes the low (0) or the high (1) one of base 16, each within 8 of 0.
template <class Code, int Digits = 1, class T>
HWY_INLINE Vec<std::int32_t> round_run(const T* from, Index count, Vec<T> factor, std::byte* codes,
                                       [[maybe_unused]] int digit = 0) {
  auto sum = splat<std::int32_t>(0);
  for (Index at = 0; at < count; at += lanes<T>) {
    // Round ignores the rounding mode, which NearestInt may follow.
    auto rounded = hn::NearestInt(hn::Round(hn::Mul(hn::LoadU(Tag<T>(), from + at), factor)));
    if constexpr (Digits == 2) {
      const auto high = hn::ShiftRight<4>(hn::Add(rounded, splat(8)));
      rounded = digit == 1 ? high : hn::Sub(rounded, hn::ShiftLeft<4>(high));
    }
    sum = hn::Add(sum, rounded);
    store_codes<Code>(rounded, codes, at);
  }
  return sum;
}

/// What gets the code 127. With `small_pairs`, the codes of two neighbours add up to 128 at most.
template <class Codec, class T>
HWY_INLINE T range_of_run(const T* a, Index count) {
  if constexpr (requires { Codec::small_pairs; }) {
    auto sizes = magnitude_bits(splat(least_quantized_range));
    for (Index at = 0; at < count; at += lanes<T>) {
      const Vec<T> values = hn::LoadU(Tag<T>(), a + at);
      const Vec<T> pairs = hn::Add(values, hn::Reverse2(Tag<T>(), values));
      sizes = hn::Max(sizes, hn::Max(magnitude_bits(values), magnitude_bits(pairs)));
    }
    return std::bit_cast<T>(max_of(sizes));
  }
  return largest_magnitude(a, count, least_quantized_range);
}

/// A run that holds NaN or an infinity gets a scale of NaN.
template <class Codec, class T = float, class Code = typename Codec::Element>
void quantize_row(const T* a, Index k, Index run, std::byte* codes, Matrix<RunSummary> summaries) {
  for_each_padded<T>(a, k, run, 0, [&](const T* from, Index first) KDISPATCH_LAMBDA {
    RunSummary& summary = *std::exchange(summaries.data, summaries.data + summaries.col);
    const T largest = range_of_run<Codec>(from, run);
    if (!std::isfinite(largest)) {
      std::memset(codes + first * sizeof(Code), 0, run * sizeof(Code));
      summary = {std::numeric_limits<T>::quiet_NaN(), 0, 0};
      return;
    }
    const std::int32_t total =
        sum_of(round_run<Code>(from, run, splat(127 / largest), codes + first * sizeof(Code)));
    summary = {largest * (T{1} / 127), total, Codec::start(total)};
  });
}

/// A run's term in a `RoundedChunk`, from the sums of its lanes. With `InHalves` it is two sums of
/// 16 bits: one for the first two codes of each word, and one for the last two.
template <bool InHalves, class V>
HWY_INLINE std::int32_t term_of_run(V sums, int bias) {
  if constexpr (InHalves) {
    const auto is_high = hn::TestBit(hn::Iota(hn::DFromV<V>(), 0), splat(2));
    const std::int32_t term =
        -bias * sum_of(hn::IfThenElse(is_high, hn::ShiftLeft<16>(sums), sums));
    return term + ((term & 0x8000) << 1);  // what a negative low half borrowed
  }
  const std::int32_t sum = sum_of(sums);
  return bias != 0 ? -bias * sum : std::bit_cast<std::int32_t>(static_cast<float>(sum));
}

/// As `quantize_row`, for GGUF's formats. Each digit has a row of chunks.
template <int Block, int Run, bool InHalves, int Digits, class T = float>
void round_chunks(const T* a, Index k, int bias, Matrix<RoundedChunk> chunks) {
  static constexpr std::array<T, Block> zeros{};
  for (Index first = 0; first < k; first += Block) {
    const Index start = first % chunk_depth;
    const T largest = largest_magnitude(a + first, Block, least_quantized_range);
    const bool finite = std::isfinite(largest);
    const T* const from = finite ? a + first : zeros.data();
    const Vec<T> factor = splat<T>(finite ? 127 / largest : 0);
    KDISPATCH_UNROLL
    for (int digit = 0; digit < Digits; ++digit) {
      RoundedChunk& chunk = chunks(digit, first / chunk_depth);
      auto* const codes = reinterpret_cast<std::byte*>(chunk.words.data()) + start;
      chunk.scales[start / longest_run] =
          finite ? largest * (T{1} / 127) : std::numeric_limits<T>::quiet_NaN();
      for (Index at = 0; at < Block; at += Run) {
        chunk.terms[(start + at) / Run] = term_of_run<InHalves>(
            round_run<std::int8_t, Digits>(from + at, Run, factor, codes + at, digit), bias);
      }
    }
  }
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

/// `to` may be `sums`.
template <class T>
void correct_row(const T* sums, T* to, Index cols, std::uint32_t row_sum,
                 const Correction& shared) {
  const Correction correction = shared;
  for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
    const auto bits = [&](const void* row) KDISPATCH_LAMBDA {
      return cast_to<std::uint32_t>(span.load(static_cast<const T*>(row)));
    };
    auto sum = hn::Add(bits(sums), bits(correction.column_terms));
    sum = hn::Sub(sum, hn::Mul(splat(row_sum), bits(correction.zero_points)));
    Vec<T> result = cast_to<T>(sum);
    if (correction.scales != nullptr) {
      result = hn::Mul(hn::ConvertTo(Tag<T>(), cast_to<std::int32_t>(sum)),
                       span.load(correction.scales));
    }
    span.store(result, to);
  });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
