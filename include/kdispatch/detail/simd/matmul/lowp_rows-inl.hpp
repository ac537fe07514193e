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

/// The largest magnitude, or one that is not finite if any element is not.
template <class T>
HWY_INLINE T range_of(const T* from, Index count) {
  const hn::RebindToSigned<Tag<T>> di;
  // As integers, magnitudes keep their order, and NaN comes last.
  auto sizes = hn::BitCast(di, splat<T>(least_quantized_range));
  for (Index at = 0; at < count; at += lanes<T>)
    sizes = hn::Max(sizes, hn::BitCast(di, hn::Abs(hn::LoadU(Tag<T>(), from + at))));
  return std::bit_cast<T>(max_of(sizes));
}

/// Stores the codes of `count` elements times `factor`, and returns the sums of their lanes.
template <class Code, class T>
HWY_INLINE Vec<std::int32_t> round_run(const T* from, Index count, Vec<T> factor,
                                       std::byte* codes) {
  auto sum = splat<std::int32_t>(0);
  for (Index at = 0; at < count; at += lanes<T>) {
    // Round ignores the rounding mode, which NearestInt may follow.
    const auto rounded = hn::NearestInt(hn::Round(hn::Mul(hn::LoadU(Tag<T>(), from + at), factor)));
    sum = hn::Add(sum, rounded);
    store_codes<Code>(rounded, codes, at);
  }
  return sum;
}

/// A run that holds NaN or an infinity gets a scale of NaN.
template <class Codec, class T = float, class Code = typename Codec::Element>
void quantize_row(const T* a, Index k, Index run, std::byte* codes, Matrix<RunSummary> summaries) {
  for_each_padded<T>(a, k, run, 0, [&](const T* from, Index first) KDISPATCH_LAMBDA {
    RunSummary& summary = *std::exchange(summaries.data, summaries.data + summaries.col);
    const T largest = range_of(from, run);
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

/// The same for GGUF's formats. With `InHalves`, a start is two sums of 16 bits: one for the first
/// two codes of each word, and one for the last two.
template <int Block, int Run, bool InHalves, class T = float>
void round_chunks(const T* a, Index k, int code_offset, Matrix<RoundedChunk> chunks) {
  const auto is_high = hn::TestBit(hn::Iota(Tag<std::int32_t>(), 0), splat(2));
  for (Index first = 0; first < k; first += Block) {
    RoundedChunk& chunk = chunks(0, first / chunk_depth);
    const Index start = first % chunk_depth;
    auto* const codes = reinterpret_cast<std::byte*>(chunk.words.data());
    const T largest = range_of(a + first, Block);
    if (!std::isfinite(largest)) {
      std::memset(codes + start, 0, Block);
      std::fill_n(&chunk.terms[start / Run], Block / Run, 0);
      chunk.scales[start / longest_run] = std::numeric_limits<T>::quiet_NaN();
      continue;
    }
    chunk.scales[start / longest_run] = largest * (T{1} / 127);
    const Vec<T> factor = splat(127 / largest);
    for (Index at = 0; at < Block; at += Run) {
      const auto sums = round_run<std::int8_t>(a + first + at, Run, factor, codes + start + at);
      std::int32_t& term = chunk.terms[(start + at) / Run];
      if constexpr (InHalves) {
        term = -code_offset * sum_of(hn::IfThenElse(is_high, hn::ShiftLeft<16>(sums), sums));
        term += (term & 0x8000) << 1;  // what a negative low half borrowed
      } else {
        const std::int32_t sum = sum_of(sums);
        term = code_offset != 0 ? -code_offset * sum : std::bit_cast<std::int32_t>(T(sum));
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
