// Quantizes attention's operands to integers of 8 or 16 bits, in the layouts that the kernels of
// integer_prefill-inl.hpp and integer_decode-inl.hpp read. Each query, key and value has a scale of
// its own, so a large one costs the others no precision.
#ifndef KDISPATCH_ROUND_INL
#define KDISPATCH_ROUND_INL

#include <cassert>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/simd/matmul/q16_round_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// A row's largest magnitude counts as at least this, so that a 16-bit limit divided by it is
/// finite.
inline constexpr float least_rounded_range = 0x1p-112F;

/// Maps magnitudes up to `range` to codes up to `limit`, in each lane. The factor is slightly too
/// small, so that no rounding mode lets a code pass the limit and wrap around.
template <class V>
struct Rounding {
  HWY_INLINE Rounding(V range, float limit)
      : factor(hn::Div(hn::Set(hn::DFromV<V>(), limit * (1 - 0x1p-21F)), range)),
        // The sum is NaN for an infinite range.
        scale(hn::MulAdd(range, hn::Set(hn::DFromV<V>(), 1 / limit), hn::Sub(range, range))) {}

  V factor;
  V scale;
};

/// Quantizes each row to `Code`. 8-bit codes are unsigned, with 128 standing for 0.
template <class Code, class T>
void round_rows(Matrix<const T> x, Index rows, Index cols, T limit, Matrix<std::int32_t> words,
                T* scales) {
  assert(x.col == 1 || cols <= 1);
  const Vec<T> middle = splat<T>(std::is_signed_v<Code> ? 0 : 128);
  for (Index row = 0; row < rows; ++row) {
    const T* const from = x.data + row * x.row;
    auto* const to = reinterpret_cast<Code*>(words.data + row * words.row);
    const Rounding rounding(splat(largest_magnitude(from, cols, least_rounded_range)), limit);
    scales[row] = hn::GetLane(rounding.scale);
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      span.store(hn::MulAdd(span.load(from), rounding.factor, middle), to);
    });
  }
}

/// Takes a step of four rows at a time, whose lanes are reduced together.
template <class T>
void round_values(Matrix<const T> x, Index rows, Index cols, Matrix<std::int32_t> words,
                  T* ranges) {
  assert(x.col == 1 || cols <= 1);
  constexpr int Rows = q16_step;
  static_assert(Rows == block_lanes<T>);
  for (Index first = 0; first < rows; first += Rows) {
    std::array<const T*, Rows> from;
    Square<std::int32_t> sizes;
    KDISPATCH_FOR_ROWS {
      from[r] = x.data + std::min(first + r, rows - 1) * x.row;
      sizes[r] = splat<std::int32_t>(0);
    }
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_ROWS sizes[r] = hn::Max(sizes[r], magnitude_bits(span.load(from[r])));
    });
    const auto largest =
        fold_blocks(fold_across<std::int32_t>(sizes, MaxOfVectors()), MaxOfVectors());
    // A tiny row is first multiplied by a power of two, so that its factor is finite.
    const BlockTag<T> d;
    const auto range = hn::BitCast(d, largest);
    const auto prescale =
        hn::IfThenElse(hn::Lt(range, hn::Set(d, 0x1p-60F)), hn::Set(d, 0x1p60F), hn::Set(d, 1.0F));
    const auto floor = hn::Set(d, least_rounded_range);
    std::array<T, Rows> prescales;
    std::array<T, Rows> factors;
    hn::StoreU(prescale, d, prescales.data());
    hn::StoreU(Rounding(hn::Max(hn::Mul(range, prescale), floor), value_limit).factor, d,
               factors.data());
    hn::StoreU(hn::Add(range, hn::Sub(range, range)), d, ranges + first);  // NaN for an infinity
    // A row that is not finite gets codes of 0. The fast inner product adds each code to another
    // key's weight, so one beyond the limit would spoil queries that cannot see this row.
    std::array<std::int32_t, Rows> keeps;
    const BlockTag<std::int32_t> di;
    hn::StoreU(hn::VecFromMask(di, hn::RebindMask(di, hn::IsFinite(range))), di, keeps.data());
    for (Index col = 0; col < cols; col += lanes<T>) {
      const auto codes = [&](int r) KDISPATCH_LAMBDA {
        const auto row = hn::Mul(load_padded(from[r] + col, cols - col), splat(prescales[r]));
        return hn::And(rounded_codes(row, splat(factors[r])), splat(keeps[r]));
      };
      hn::StoreU(code_pairs(codes(0), codes(1)), Tag<std::int32_t>(), &words(first / 2, col));
      hn::StoreU(code_pairs(codes(2), codes(3)), Tag<std::int32_t>(), &words(first / 2 + 1, col));
    }
  }
}

template <class T>
void write_value_headers(Matrix<const std::int32_t> words, Index steps, Index cols,
                         Q16RowHeader* headers) {
  const Tag<std::int32_t> d;
  for (Index col = 0; col < cols; col += lanes<T>) {
    auto products = hn::Zero(d);
    for (Index row = 0; row < 2 * steps; row += 2) {
      products = add_short_pairs<false>(products, hn::LoadU(d, &words(row, col)),
                                        hn::LoadU(d, &words(row + 1, col)));
    }
    hn::StoreInterleaved2(cast_to<std::uint32_t>(splat<T>(1 / value_limit)),
                          cast_to<std::uint32_t>(hn::Neg(products)), Tag<std::uint32_t>(),
                          reinterpret_cast<std::uint32_t*>(headers + col));
  }
}

/// Quantizes each column of a panel to 8 bits.
template <class T>
void round_byte_panel(const T* panel, Index depth, Index cols, const BytePanel& to) {
  assert(depth > 0 && cols <= width<T> && cols % lanes<T> == 0);
  const Tag<std::int32_t> d;
  for (Index col = 0; col < cols; col += lanes<T>) {
    const auto element = [&](Index row) KDISPATCH_LAMBDA {
      return row < depth ? hn::LoadU(Tag<T>(), panel + row * width<T> + col) : splat<T>(0);
    };
    auto largest = magnitude_bits(splat(least_rounded_range));
    for (Index row = 0; row < depth; ++row)
      largest = hn::Max(largest, magnitude_bits(element(row)));
    const Rounding rounding(cast_to<T>(largest), 127);
    hn::StoreU(rounding.scale, Tag<T>(), to.scales + col);
    std::int32_t* words = to.words + col / lowp_width * to.stride + col % lowp_width;
    auto sum = splat(0U);
    for (Index first = 0; first < depth; first += 4, words += lowp_width) {
      auto word = splat(0U);
      KDISPATCH_UNROLL
      for (int i = 0; i < 4; ++i) {
        const auto codes =
            cast_to<std::uint32_t>(rounded_codes(element(first + i), rounding.factor));
        sum = hn::Add(sum, codes);
        word = hn::Or(hn::ShiftRight<8>(word), hn::ShiftLeft<24>(codes));
      }
      hn::StoreU(cast_to<std::int32_t>(word), d, words);
    }
    // The low 22 bits of `sum` hold the sum of the codes. Each column starts at -128 times that.
    const auto total = hn::ShiftRight<10>(cast_to<std::int32_t>(hn::ShiftLeft<10>(sum)));
    hn::StoreU(hn::Neg(hn::ShiftLeft<7>(total)), d, to.starts + col);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
