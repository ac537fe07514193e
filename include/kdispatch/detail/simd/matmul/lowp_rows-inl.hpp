// What comes before and after the integer tiles. Rows of A are rounded to 8 bits or shifted into
// the signed range, and afterwards the zero points and scales are applied to the sums.
#ifndef KDISPATCH_LOWP_ROWS_INL
#define KDISPATCH_LOWP_ROWS_INL

#include <cassert>
#include <cmath>

#include "kdispatch/detail/simd/matmul/block_columns-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(from, at)` for each piece of `step` elements, and for the rest padded with `filler`.
template <class T, class Body>
HWY_INLINE void for_each_padded(const T* row, Index count, Index step, T filler, const Body& body) {
  std::array<T, super_block> rest;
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

/// The magnitude that gets the code 127. If `Coarse`, the codes of two neighbours then add up to
/// 128 at most, so that their products with any bytes fit 16 bits. It is not finite if an element
/// is not.
template <bool Coarse, class T>
HWY_INLINE T range_of_block(const T* a, Index count) {
  if constexpr (Coarse) {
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

/// How a block of A is rounded. One that holds NaN or an infinity gets codes of 0 and a scale of
/// NaN.
template <class T>
class BlockRounding {
 public:
  HWY_INLINE explicit BlockRounding(T range)
      : finite_(std::isfinite(range)),
        scale_(finite_ ? range * (T{1} / 127) : std::numeric_limits<T>::quiet_NaN()),
        factor_(splat<T>(finite_ ? 127 / range : 0)) {}

  HWY_INLINE T scale() const { return scale_; }

  /// Stores the codes of up to a super-block of elements, and returns the sums of their lanes. With
  /// two digits, it takes the low (0) or the high (1) one of base 16, each within 8 of 0.
  template <class Code, int Digits = 1>
  HWY_INLINE Vec<std::int32_t> round(const T* from, Index count, std::byte* codes,
                                     [[maybe_unused]] int digit = 0) const {
    static constexpr std::array<T, super_block> zeros{};
    if (!finite_) from = zeros.data();
    auto sum = splat<std::int32_t>(0);
    for (Index at = 0; at < count; at += lanes<T>) {
      // Round ignores the rounding mode, which NearestInt may follow.
      auto rounded = hn::NearestInt(hn::Round(hn::Mul(hn::LoadU(Tag<T>(), from + at), factor_)));
      if constexpr (Digits == 2) {
        const auto high = hn::ShiftRight<4>(hn::Add(rounded, splat(8)));
        rounded = digit == 1 ? high : hn::Sub(rounded, hn::ShiftLeft<4>(high));
      }
      sum = hn::Add(sum, rounded);
      store_codes<Code>(rounded, codes, at);
    }
    return sum;
  }

 private:
  bool finite_;
  T scale_;
  Vec<T> factor_;
};

/// Sets the sum and the start of the pass at code `at`, from the sums of its lanes. If `InHalves`,
/// the tile adds in 16 bits, so the start has one half for the first two codes of each word, and
/// one for the last two.
template <bool InHalves, class V>
HWY_INLINE void summarise_pass(V lane_sums, int bias, RoundedSuperBlock& to, Index at) {
  std::int32_t sum = 0;
  if constexpr (InHalves) {
    const auto is_high = hn::TestBit(hn::Iota(hn::DFromV<V>(), 0), splat(2));
    const std::int32_t both =
        sum_of(hn::IfThenElse(is_high, hn::ShiftLeft<16>(lane_sums), lane_sums));
    const std::int32_t low = static_cast<std::int16_t>(both);
    const std::int32_t high = (both - low) >> 16;
    to.initial_sums[at / shortest_pass] = (-bias * high << 16) | (-bias * low & 0xFFFF);
    sum = low + high;
  } else {
    sum = sum_of(lane_sums);
    to.initial_sums[at / shortest_pass] = -bias * sum;
  }
  to.sums[at / shortest_run] = static_cast<float>(sum);
}

/// Finishes a super-block for a format with factors, as its `common_scale` describes.
template <class T>
HWY_INLINE void take_out_common_scale(RoundedSuperBlock& rounded) {
  const Tag<T> d;
  const T largest = largest_magnitude(rounded.scales.data(), std::ssize(rounded.scales), T{0});
  const T common =
      std::bit_cast<std::int32_t>(largest) > std::bit_cast<std::int32_t>(T{0x1p64}) ? 0x1p32 : 1;
  for (std::size_t slot = 0; slot < rounded.scales.size(); slot += lanes<T>) {
    const Vec<T> scales = hn::Mul(hn::LoadU(d, &rounded.scales[slot]), splat(1 / common));
    hn::StoreU(scales, d, &rounded.scales[slot]);
    hn::StoreU(hn::Mul(hn::LoadU(d, &rounded.sums[slot]), scales), d, &rounded.sums[slot]);
  }
  rounded.common_scale = common;
}

/// Rounds a row of A for the block-scaled tile, with a scale for each sub-block. Where the format
/// fixes no block, each of the matrix's runs is one sub-block and one pass.
template <Scheme S, class T = float>
void round_row(const T* a, Index k, Index chosen_run, int bias, Matrix<RoundedSuperBlock> to) {
  constexpr int digits = digits_of(S.lhs);
  constexpr bool in_halves = S.sums_in_16_bits() && S.biased;
  // Only the bias needs a sum for each pass. Minimums need one for each run.
  constexpr int summed = S.biased ? S.pass : S.run;
  const Index sub_block = S.block > 0 ? S.sub_block() : chosen_run;
  const Index piece = S.block > 0 ? std::max<Index>(summed, lanes<T>) : sub_block;
  assert(sub_block % shortest_run == 0 && sub_block <= super_block);
  Index start = 0;
  for_each_padded<T>(a, k, sub_block, 0, [&](const T* from, Index /*first*/) KDISPATCH_LAMBDA {
    if (start + sub_block > super_block) {
      start = 0;
      to.data += to.col;
    }
    const BlockRounding<T> rounding(range_of_block<S.lhs == LhsForm::Coarse>(from, sub_block));
    KDISPATCH_UNROLL
    for (int digit = 0; digit < digits; ++digit) {
      RoundedSuperBlock& rounded = to.data[digit];
      auto* const codes = reinterpret_cast<std::byte*>(rounded.words.data()) + start;
      rounded.scales[start / shortest_run] = rounding.scale();
      // This fills the sub-block's second slot, which a run of 32 leaves unused.
      if constexpr (S.has_factors()) {
        rounded.scales[start / shortest_run + 1] = rounding.scale();
        rounded.sums[start / shortest_run + 1] = 0;
      }
      for (Index at = 0; at < sub_block; at += piece) {
        auto sums =
            rounding.template round<std::int8_t, digits>(from + at, piece, codes + at, digit);
        if constexpr (S.block > 0 && summed < lanes<T>) {  // the vector holds two passes
          const auto first = hn::FirstN(Tag<std::int32_t>(), summed);
          summarise_pass<in_halves>(hn::IfThenZeroElse(first, sums), bias, rounded,
                                    start + at + summed);
          sums = hn::IfThenElseZero(first, sums);
        }
        summarise_pass<in_halves>(sums, bias, rounded, start + at);
      }
      if (S.has_factors() && start + sub_block == super_block) take_out_common_scale<T>(rounded);
    }
    start += sub_block;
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

/// `to` may be `sums`.
template <class T>
void correct_row(const T* sums, T* to, Index cols, std::uint32_t row_sum,
                 const Correction& correction_arg) {
  const Correction correction = correction_arg;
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
