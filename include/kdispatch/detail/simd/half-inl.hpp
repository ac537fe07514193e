// Loads and stores that convert between narrow elements and vectors of 32 bits, with the bits of
// the scalar conversions. Highway's own would not do: 1.0.3 truncates to bfloat16, and none
// promises float16's infinity and NaN.
#ifndef KDISPATCH_HALF_INL
#define KDISPATCH_HALF_INL

#include "kdispatch/detail/simd/edge-inl.hpp"
#include "kdispatch/types/float16.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// For the bits of as many 16-bit floats as `D` has lanes.
template <class D>
using HalfBits = hn::Rebind<std::uint16_t, D>;

/// How an element that is narrower than a lane is loaded and stored.
template <class B>
using BitsOf = std::conditional_t<std::is_integral_v<B>, B, std::uint16_t>;

template <class B, class D>
concept Narrower = sizeof(B) < sizeof(hn::TFromD<D>);

template <class D>
HWY_INLINE hn::Vec<D> widened_by_fields(D d, hn::Vec<HalfBits<D>> halves) {
  using namespace float_bits;
  const hn::RebindToSigned<D> di;
  const auto bits = hn::PromoteTo(di, halves);
  const auto size = hn::And(bits, hn::Set(di, 0x7FFF));
  const auto aligned = hn::ShiftLeft<f16_dropped>(size);
  // Exact, and normal as a float, so no mode changes it.
  const auto denormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, size), hn::Set(d, 0x1p-24F)));
  auto wide = hn::Add(aligned, hn::Set(di, f16_rebias));
  wide = hn::IfThenElse(hn::Lt(size, hn::Set(di, 0x0400)), denormal, wide);
  wide = hn::Or(wide, hn::IfThenElseZero(hn::Gt(size, hn::Set(di, 0x7BFF)), hn::Set(di, infinity)));
  wide = hn::Or(wide, hn::IfThenElseZero(hn::Gt(size, hn::Set(di, 0x7C00)), hn::Set(di, quiet)));
  return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, size))));
}

template <class B, class D>
HWY_INLINE hn::Vec<D> widened(D d, hn::Vec<hn::Rebind<BitsOf<B>, D>> halves) {
  if constexpr (std::is_integral_v<B>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), halves));
  } else if constexpr (!Half<B>) {
    // `B` is attention's `BytePair`. Its two int8 codes become two int16 in one 32-bit lane.
    const hn::Repartition<std::int16_t, D> shorts;
    const hn::Rebind<std::int8_t, decltype(shorts)> bytes;
    return hn::BitCast(d, hn::PromoteTo(shorts, hn::BitCast(bytes, halves)));
  } else if constexpr (std::is_same_v<B, bfloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  } else if constexpr (converts_float16 && lanes_in<D> == lanes<float>) {
    return widen_float16(d, halves);
  } else {
    return widened_by_fields(d, halves);
  }
}

/// `bits >> Count`, to nearest with ties to even.
template <int Count, class D>
HWY_INLINE hn::Vec<D> shift_rounding(D di, hn::Vec<D> bits) {
  const auto odd = hn::And(hn::ShiftRight<Count>(bits), hn::Set(di, 1));
  return hn::ShiftRight<Count>(hn::Add(hn::Add(bits, odd), hn::Set(di, (1 << (Count - 1)) - 1)));
}

template <class B, class D>
HWY_INLINE hn::Vec<HalfBits<D>> narrowed_by_fields(D d, hn::Vec<D> vector) {
  using namespace float_bits;
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, vector);
  const auto size = hn::And(bits, hn::Set(di, ~sign));
  auto nan = hn::Or(size, hn::Set(di, quiet));
  auto number = hn::Min(size, hn::Set(di, std::is_same_v<B, bfloat16> ? infinity : f16_overflow));
  if constexpr (std::is_same_v<B, bfloat16>) {
    nan = hn::ShiftRight<16>(nan);
    number = shift_rounding<16>(di, number);
  } else {
    nan = hn::And(hn::ShiftRight<f16_dropped>(nan), hn::Set(di, 0x7FFF));
    // The product is exact, and Round ignores the rounding mode.
    const auto small = hn::Min(size, hn::Set(di, f16_least_normal));
    const auto steps = hn::Round(hn::Mul(hn::BitCast(d, small), hn::Set(d, 0x1p24F)));
    const auto normal = shift_rounding<f16_dropped>(di, hn::Sub(number, hn::Set(di, f16_rebias)));
    number = hn::IfThenElse(hn::Eq(small, size), hn::ConvertTo(di, steps), normal);
  }
  const auto narrow = hn::IfThenElse(hn::Gt(size, hn::Set(di, infinity)), nan, number);
  const auto sign_bit = hn::And(hn::ShiftRight<16>(bits), hn::Set(di, 0x8000));
  return hn::DemoteTo(HalfBits<D>(), hn::Or(narrow, sign_bit));
}

template <class B, class D>
HWY_INLINE auto narrowed([[maybe_unused]] D d, hn::Vec<D> vector) {
  if constexpr (std::is_integral_v<B>) {
    return hn::DemoteTo(hn::Rebind<B, D>(), hn::NearestInt(vector));
  } else if constexpr (target_isa == Isa::Scalar) {
    return hn::Set(HalfBits<D>(), B(hn::GetLane(vector)).bits());
  } else if constexpr (std::is_same_v<B, float16> && converts_float16 &&
                       lanes_in<D> == lanes<float> && target_isa != Isa::Neon) {
    // Arm's instruction would follow the rounding mode.
    return narrow_float16(HalfBits<D>(), vector);
  } else {
    return narrowed_by_fields<B>(d, vector);
  }
}

/// Eight of them for one instruction beside the load, where widening and shifting take two.
template <class D>
HWY_INLINE hn::Vec<D> load_by_shuffle(D d, const bfloat16* from) {
  const hn::RebindToUnsigned<D> du;
  const hn::Repartition<std::uint8_t, D> bytes;
  // Lane i takes two zeros, and then bytes 2i and 2i + 1.
  alignas(32) static constexpr std::uint32_t order[]{0x01008080, 0x03028080, 0x05048080,
                                                     0x07068080, 0x09088080, 0x0B0A8080,
                                                     0x0D0C8080, 0x0F0E8080};
  const auto twice = hn::LoadDup128(bytes, reinterpret_cast<const std::uint8_t*>(from));
  return hn::BitCast(d, hn::TableLookupBytesOr0(twice, hn::BitCast(bytes, hn::Load(du, order))));
}

// In these four, `B` is the type of `D`'s lanes, or a narrower one that `widened` takes. Edges have
// the lane order of `load_edge`.

/// A loop that has a `SpareRegister` for a constant may say so, and load faster.
template <bool SpareRegister = false, class D, class B>
HWY_INLINE hn::Vec<D> load_as(D d, const B* from) {
  if constexpr (SpareRegister && std::is_same_v<B, bfloat16> && target_isa == Isa::Avx2 &&
                lanes_in<D> == 8) {
    return load_by_shuffle(d, from);
  } else if constexpr (Narrower<B, D>) {
    return widened<B>(
        d, hn::LoadU(hn::Rebind<BitsOf<B>, D>(), reinterpret_cast<const BitsOf<B>*>(from)));
  } else {
    return hn::LoadU(d, from);
  }
}

template <class D, class B>
HWY_INLINE hn::Vec<D> load_edge_as(D d, const B* from, Index count) {
  if constexpr (Narrower<B, D>) {
    return widened<B>(
        d, load_edge(hn::Rebind<BitsOf<B>, D>(), reinterpret_cast<const BitsOf<B>*>(from), count));
  } else {
    return load_edge(d, from, count);
  }
}

template <class D, class B>
HWY_INLINE void store_as(hn::Vec<D> vector, D d, B* to) {
  if constexpr (Narrower<B, D>) {
    hn::StoreU(narrowed<B>(d, vector), hn::Rebind<BitsOf<B>, D>(),
               reinterpret_cast<BitsOf<B>*>(to));
  } else {
    hn::StoreU(vector, d, to);
  }
}

template <class D, class B>
HWY_INLINE void store_edge_as(hn::Vec<D> vector, D d, B* to, Index count) {
  if constexpr (Narrower<B, D>) {
    store_edge(narrowed<B>(d, vector), hn::Rebind<BitsOf<B>, D>(), reinterpret_cast<BitsOf<B>*>(to),
               count);
  } else {
    store_edge(vector, d, to, count);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
