// Products within 32-bit lanes. They need no particular Highway: 1.0.3 lacks them, and later ones
// have the dot products only in targets that we do not build. The optional instructions are inline
// assembly, so that the kernels around them need no target of their own.
#ifndef KDISPATCH_DOT_PRODUCTS_INL
#define KDISPATCH_DOT_PRODUCTS_INL

#include "kdispatch/detail/simd/instructions-inl.hpp"

// Arm's assemblers refuse an instruction that the build's own flags do not cover, and a directive
// to allow it would hold for the rest of the user's file. So it is given as a number.
#define KDISPATCH_ARM(opcode, sum, a, b)                                                          \
  asm(".irp "                                                                                     \
      "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
      ".set .Lkdispatch_v\\n, \\n\n"                                                              \
      ".endr\n"                                                                                   \
      ".inst " #opcode " | .Lkdispatch_%0 | (.Lkdispatch_%1 << 5) | (.Lkdispatch_%2 << 16)"       \
      : "+w"(sum)                                                                                 \
      : "w"(native(a)), "w"(native(b)))

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// sum + the four products of each lane's bytes. Those of `b` are unsigned, but on NEON signed.
template <bool Dot, class V>
HWY_INLINE V add_byte_quads(V sum, V a, V b) {
  const hn::DFromV<V> d;
#if HWY_TARGET == HWY_SCALAR
  auto total = static_cast<std::uint32_t>(hn::GetLane(sum));
  for (int bit = 0; bit < 32; bit += 8)
    total += static_cast<std::int8_t>(hn::GetLane(a) >> bit) * (hn::GetLane(b) >> bit & 0xFF);
  return hn::Set(d, static_cast<std::int32_t>(total));
#else
  auto total = native(sum);
#if HWY_TARGET == HWY_AVX2
  static_assert(Dot);
  asm("%{vex%} vpdpbusd" KDISPATCH_OPERANDS(0, 1, 2)
      : "+x"(total)
      : "x"(native(b)), "x"(native(a)));
#elif HWY_ARCH_X86
  static_assert(Dot);
  asm("vpdpbusd" KDISPATCH_OPERANDS(0, 1, 2) : "+v"(total) : "v"(native(b)), "v"(native(a)));
#else
  if constexpr (Dot) {
    KDISPATCH_ARM(0x4e809400, total, a, b);  // sdot
  } else {
    const int8x16_t x = vreinterpretq_s8_s32(native(a));
    const int8x16_t y = vreinterpretq_s8_s32(native(b));
    total = vaddq_s32(total, vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                        vpaddlq_s16(vmull_high_s8(x, y))));
  }
#endif
  return from_native(d, total);
#endif
}

/// Arm's: sum + A * B', where each vector of bytes is two rows of 8, and the sum is 2 x 2.
template <class V>
HWY_INLINE V add_byte_squares(V sum, [[maybe_unused]] V a, [[maybe_unused]] V b) {
  auto total = native(sum);
#if HWY_ARCH_ARM_A64
  KDISPATCH_ARM(0x4e80a400, total, a, b);  // smmla
#endif
  return from_native(hn::DFromV<V>(), total);
}

/// sum + both products of each lane's bfloat16. Denormals count as 0.
template <class V>
HWY_INLINE V add_bfloat16_pairs(V sum, [[maybe_unused]] V a, [[maybe_unused]] V b) {
  auto total = native(sum);
#if HWY_ARCH_X86
  asm("vdpbf16ps" KDISPATCH_OPERANDS(0, 1, 2) : "+v"(total) : "v"(native(b)), "v"(native(a)));
#elif HWY_ARCH_ARM_A64
  KDISPATCH_ARM(0x6e40fc00, total, a, b);  // bfdot
#endif
  return from_native(hn::DFromV<V>(), total);
}

// The next four are for x86 alone.

// With intrinsics, GCC regroups the additions, moves the sums between registers and spills some.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
#define KDISPATCH_X86(name, result, operand) \
  asm("v" name KDISPATCH_OPERANDS(0, 0, 1) : "+v"(result) : "v"(native(operand)))
#define KDISPATCH_X86_INTO(name, result, a, b) \
  asm("v" name KDISPATCH_OPERANDS(0, 1, 2) : "=v"(result) : "v"(native(a)), "v"(native(b)))
#elif HWY_TARGET == HWY_SSE4
#define KDISPATCH_X86(name, result, operand) \
  asm(name " {%1, %0|%0, %1}" : "+x"(result) : "x"(native(operand)))
#define KDISPATCH_X86_INTO(name, result, a, b) \
  asm(name " {%2, %0|%0, %2}" : "=x"(result) : "0"(native(a)), "x"(native(b)))
#else
#define KDISPATCH_X86(name, result, operand) static_assert(sizeof(result) == 0)
#define KDISPATCH_X86_INTO(name, result, a, b) static_assert(sizeof(result) == 0)
#endif

/// In each lane of `LaneBits`, the sum of the products of its two halves. Bytes of `b` are
/// unsigned.
template <int LaneBits, class V>
HWY_INLINE V multiply_pairs([[maybe_unused]] V a, [[maybe_unused]] V b) {
  decltype(native(a)) products;
  if constexpr (LaneBits == 16) {
    KDISPATCH_X86_INTO("pmaddubsw", products, b, a);
  } else {
    KDISPATCH_X86_INTO("pmaddwd", products, b, a);
  }
  return from_native(hn::DFromV<V>(), products);
}

template <int LaneBits, class V>
HWY_INLINE V add_lanes(V sum, [[maybe_unused]] V addend) {
  auto total = native(sum);
  if constexpr (LaneBits == 16) {
    KDISPATCH_X86("paddw", total, addend);
  } else {
    KDISPATCH_X86("paddd", total, addend);
  }
  return from_native(hn::DFromV<V>(), total);
}

/// In each lane, the sum of its two 16-bit integers.
template <class V>
HWY_INLINE V add_halves(V pairs) {
  return multiply_pairs<32>(pairs, hn::Set(hn::DFromV<V>(), 0x00010001));
}

/// In each lane, the sums of the two 16-bit integers of `a` and of `b`.
template <class V>
HWY_INLINE V add_shorts([[maybe_unused]] V a, [[maybe_unused]] V b) {
  decltype(native(a)) sums;
  KDISPATCH_X86_INTO("paddw", sums, a, b);
  return from_native(hn::DFromV<V>(), sums);
}

// These two are for every target again.

/// sum + both products of each lane's 16-bit integers. `Dot` needs VNNI.
template <bool Dot, class V>
HWY_INLINE V add_short_pairs(V sum, V a, V b) {
  const hn::DFromV<V> d;
#if HWY_TARGET == HWY_SCALAR
  auto total = static_cast<std::uint32_t>(hn::GetLane(sum));
  for (int bit = 0; bit < 32; bit += 16) {
    total += static_cast<std::uint32_t>(static_cast<std::int16_t>(hn::GetLane(a) >> bit) *
                                        static_cast<std::int16_t>(hn::GetLane(b) >> bit));
  }
  return hn::Set(d, static_cast<std::int32_t>(total));
#elif HWY_ARCH_ARM_A64
  const int16x8_t x = vreinterpretq_s16_s32(native(a));
  const int16x8_t y = vreinterpretq_s16_s32(native(b));
  return hn::Add(sum, from_native(d, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)),
                                                vmull_high_s16(x, y))));
#else
  if constexpr (!Dot) return add_lanes<32>(sum, multiply_pairs<32>(a, b));
  auto total = native(sum);
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpwssd" KDISPATCH_OPERANDS(0, 1, 2)
      : "+x"(total)
      : "x"(native(b)), "x"(native(a)));
#elif HWY_TARGET == HWY_AVX3
  asm("vpdpwssd" KDISPATCH_OPERANDS(0, 1, 2) : "+v"(total) : "v"(native(b)), "v"(native(a)));
#endif
  return from_native(d, total);
#endif
}

/// A vector of sums to which `add_short_pairs` is applied many times. NEON has no instruction that
/// adds two products into one lane, so it keeps them apart until the end.
template <bool Dot>
class ShortPairSums {
 public:
  using V = Vec<std::int32_t>;

  HWY_INLINE ShortPairSums() {}  // NOLINT(modernize-use-equals-default): as for `Registers`

#if HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR
  HWY_INLINE explicit ShortPairSums(V start)
      : low_(vzip1q_s32(native(start), vdupq_n_s32(0))),
        high_(vzip2q_s32(native(start), vdupq_n_s32(0))) {}

  HWY_INLINE void add(V a, V b) {
    const int16x8_t x = vreinterpretq_s16_s32(native(a));
    const int16x8_t y = vreinterpretq_s16_s32(native(b));
    low_ = vmlal_s16(low_, vget_low_s16(x), vget_low_s16(y));
    high_ = vmlal_high_s16(high_, x, y);
  }
  HWY_INLINE void hold() {}
  HWY_INLINE V total() const { return from_native(hn::DFromV<V>(), vpaddq_s32(low_, high_)); }

 private:
  int32x4_t low_;
  int32x4_t high_;
#else
  HWY_INLINE explicit ShortPairSums(V start) : sums_(start) {}

  HWY_INLINE void add(V a, V b) { sums_ = add_short_pairs<Dot>(sums_, a, b); }
  HWY_INLINE void hold() { sums_ = in_register(sums_); }
  HWY_INLINE V total() const { return sums_; }

 private:
  V sums_;
#endif
};

#undef KDISPATCH_ARM
#undef KDISPATCH_X86
#undef KDISPATCH_X86_INTO

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
