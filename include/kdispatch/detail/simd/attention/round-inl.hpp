// Quantizes attention's operands to integers of 8 or 16 bits, in the layouts that the kernels of
// integers-inl.hpp read. Each query, key and value has a scale of its own, so a large one costs the
// others no precision.
#ifndef KDISPATCH_ROUND_INL
#define KDISPATCH_ROUND_INL

#include <cassert>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// A row's largest magnitude counts as at least this, so that a 16-bit limit divided by it is
/// finite.
inline constexpr float least_rounded_range = 0x1p-112F;

/// Maps magnitudes up to `range` to codes up to `limit`, in each lane. The factor is slightly too
/// small, so that no rounding mode lets a code pass the limit and wrap around.
struct Rounding {
  HWY_INLINE Rounding(Vec<float> range, float limit)
      : factor(hn::Div(splat(limit * (1 - 0x1p-21F)), range)),
        // The sum is NaN for an infinite range.
        scale(hn::MulAdd(range, splat(1 / limit), hn::Sub(range, range))) {}

  /// Adding 1.5 * 2^23 rounds to an integer, and leaves the code in the low bits of each lane.
  HWY_INLINE Vec<std::uint32_t> codes(Vec<float> x) const {
    return cast_to<std::uint32_t>(hn::MulAdd(x, factor, splat(0x1.8p23F)));
  }

  Vec<float> factor;
  Vec<float> scale;
};

/// Words of `Codes` integers, which are the low bits of `code(0)`, `code(1)` and so on.
template <int Codes, class Code>
HWY_INLINE Vec<float> words_of(const Code& code) {
  const auto joined = [](auto bits, auto low, auto high) KDISPATCH_LAMBDA {
    return hn::Or(hn::And(low, splat((1U << bits) - 1)), hn::ShiftLeft<bits>(high));
  };
  constexpr std::integral_constant<int, 8> byte;
  constexpr std::integral_constant<int, 16> half;
  if constexpr (Codes == 2) {
    return cast_to<float>(joined(half, code(0), code(1)));
  } else {
    return cast_to<float>(
        joined(half, joined(byte, code(0), code(1)), joined(byte, code(2), code(3))));
  }
}

template <class T>
HWY_INLINE Rounding rounding_of(const T* row, Index count, T limit, T& scale) {
  const Rounding rounding(splat(largest_magnitude(row, count, least_rounded_range)), limit);
  scale = hn::GetLane(rounding.scale);
  return rounding;
}

/// Quantizes each row to `Code`. 8-bit codes are unsigned, with 128 standing for 0.
template <class Code, class T>
void round_rows(Matrix<const T> x, Index rows, Index cols, T limit, Matrix<std::int32_t> words,
                T* scales) {
  assert(x.col == 1 || cols <= 1);
  const Vec<T> middle = splat<T>(std::is_signed_v<Code> ? 0 : 128);
  for (Index row = 0; row < rows; ++row) {
    const T* const from = x.data + row * x.row;
    auto* const to = reinterpret_cast<Code*>(words.data + row * words.row);
    const Vec<T> factor = rounding_of(from, cols, limit, scales[row]).factor;
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      span.store(hn::MulAdd(span.load(from), factor, middle), to);
    });
  }
}

/// Quantizes each row to 16 bits and interleaves them in pairs, so that a word holds the same
/// column of two rows. An odd last row is paired with itself.
template <class T>
void round_row_pairs(Matrix<const T> x, Index rows, Index cols, T limit, Matrix<std::int32_t> words,
                     T* scales) {
  assert(x.col == 1 || cols <= 1);
  for (Index row = 0; row < rows; row += 2) {
    const Index next = std::min(row + 1, rows - 1);
    const T* const low = x.data + row * x.row;
    const T* const high = x.data + next * x.row;
    const Rounding first = rounding_of(low, cols, limit, scales[row]);
    const Rounding second = rounding_of(high, cols, limit, scales[next]);
    T* const to = reinterpret_cast<T*>(words.data + row / 2 * words.row);
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      const auto code = [&](int i) KDISPATCH_LAMBDA {
        return i == 0 ? first.codes(span.load(low)) : second.codes(span.load(high));
      };
      span.store(words_of<2>(code), to);
    });
  }
}

/// Quantizes one vector of a panel's columns, from `col` on. `element(i)` loads their row i.
template <int Codes, class T, class Element>
HWY_INLINE void round_columns(const Element& element, Index depth, T limit, const WordPanel& to,
                              Index col) {
  auto even = magnitude_bits(splat(least_rounded_range));
  auto odd = magnitude_bits(element(depth - 1));
  for (Index i = 0; i + 1 < depth; i += 2) {
    even = hn::Max(even, magnitude_bits(element(i)));
    odd = hn::Max(odd, magnitude_bits(element(i + 1)));
  }
  const Rounding rounding(cast_to<T>(hn::Max(even, odd)), limit);
  hn::StoreU(rounding.scale, Tag<T>(), to.scales + col);

  T* words = reinterpret_cast<T*>(to.words + col / lowp_width * to.stride) + col % lowp_width;
  auto sum = splat(0U);
  const auto write = [&](Index first, Index count) KDISPATCH_LAMBDA {
    const auto code = [&](int i) KDISPATCH_LAMBDA {
      const auto codes = i < count ? rounding.codes(element(first + i)) : splat(0U);
      if constexpr (Codes == 4) sum = hn::Add(sum, codes);
      return codes;
    };
    hn::StoreU(words_of<Codes>(code), Tag<T>(), std::exchange(words, words + lowp_width));
  };
  Index first = 0;
  for (; first + Codes <= depth; first += Codes) write(first, Codes);
  if (first < depth) write(first, depth - first);
  if constexpr (Codes == 4) {
    // The low 22 bits of `sum` hold the sum of the codes. Each column starts at -128 times that.
    const auto total = hn::ShiftRight<10>(cast_to<std::int32_t>(hn::ShiftLeft<10>(sum)));
    hn::StoreU(hn::Neg(hn::ShiftLeft<7>(total)), Tag<std::int32_t>(), to.starts + col);
  }
}

template <int Codes, class T>
void round_panel(const T* panel, Index depth, Index cols, const T* factors, T limit,
                 const WordPanel& to) {
  assert(depth > 0 && cols <= width<T> && cols % lanes<T> == 0);
  for (Index col = 0; col < cols; col += lanes<T>) {
    const auto plain = [&](Index i) KDISPATCH_LAMBDA {
      return hn::LoadU(Tag<T>(), panel + i * width<T> + col);
    };
    const auto scaled = [&](Index i)
                            KDISPATCH_LAMBDA { return hn::Mul(plain(i), splat(factors[i])); };
    factors != nullptr ? round_columns<Codes>(scaled, depth, limit, to, col)
                       : round_columns<Codes>(plain, depth, limit, to, col);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
