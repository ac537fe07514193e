// With dot_products-inl.hpp, the one place for inline assembly and intrinsics.
#ifndef KDISPATCH_INSTRUCTIONS_INL
#define KDISPATCH_INSTRUCTIONS_INL

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kdispatch/detail/simd/platform-inl.hpp"

#if HWY_ARCH_X86
#include <immintrin.h>
#endif

// Three operands for either dialect of x86 assembly, the result first.
#define KDISPATCH_OPERANDS(result, a, b) \
  " {%" #b ", %" #a ", %" #result "|%" #result ", %" #a ", %" #b "}"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// The compiler's own vector with the lanes of `D`. A C-style cast turns it into `__m256i` and kin.
template <class D>
struct Native {
  // As in `__m256i`. With two types for one sum, GCC keeps two copies of it through a loop.
  using Lane = std::conditional_t<HWY_ARCH_X86 && std::is_integral_v<hn::TFromD<D>>, long long,
                                  hn::TFromD<D>>;
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef Lane Type __attribute__((vector_size(sizeof(hn::TFromD<D>) * lanes_in<D>)));
};

// Highway does not promise what a vector is made of, so these two pass through a local, which the
// optimiser removes.
template <class V, class D = hn::DFromV<V>>
HWY_INLINE typename Native<D>::Type native(V vector) {
  hn::TFromD<D> items[lanes_in<D>];
  hn::StoreU(vector, D(), items);
  typename Native<D>::Type value;
  std::memcpy(&value, items, sizeof(items));
  return value;
}

/// `value` is any of the compiler's vectors of the same size.
template <class D, class Value>
HWY_INLINE hn::Vec<D> from_native(D d, Value value) {
  hn::TFromD<D> items[lanes_in<D>];
  static_assert(sizeof(value) == sizeof(items));
  std::memcpy(items, &value, sizeof(items));
  return hn::LoadU(d, items);
}

template <class V>
inline constexpr std::size_t bytes_in = sizeof(hn::TFromV<V>) * lanes_in<hn::DFromV<V>>;

/// Hides an index or a pointer from the optimiser, which would otherwise rearrange the addresses of
/// a tile's rows into more counters or more sums.
template <class Scalar>
HWY_INLINE Scalar opaque(Scalar& value) {
#if HWY_ARCH_X86
  asm("" : "+r"(value));
#endif
  return value;
}

/// Keeps the optimiser from loading a vector again for each of its uses.
template <class V>
HWY_INLINE V in_register(V vector) {
#if HWY_ARCH_X86
  if constexpr (bytes_in<V> >= 16) {
    auto value = native(vector);
    asm("" : "+v"(value));
    return from_native(hn::DFromV<V>(), value);
  }
#endif
  return vector;
}

/// On Arm, GCC's scheduler would load all of a step's operands at once, and spill sums for them.
HWY_INLINE void limit_hoisting() {
#if HWY_ARCH_ARM_A64
  asm volatile("");
#endif
}

#if HWY_TARGET == HWY_AVX3
/// Stores the first `count` lanes, at least one. Highway's BlendedStore may rewrite what lies after
/// them, which could be another thread's.
template <class V>
HWY_INLINE void store_first(V vector, hn::TFromV<V>* to, Index count) {
  const std::size_t bytes =
      std::min(static_cast<std::size_t>(count) * sizeof(*to), std::size_t{bytes_in<V>});
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bytes);
  const auto value = native(vector);
  if constexpr (bytes_in<V> == 64) {
    _mm512_mask_storeu_epi8(to, mask, reinterpret_cast<__m512i>(value));
  } else if constexpr (bytes_in<V> == 32) {
    _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask), reinterpret_cast<__m256i>(value));
  } else {
    __m128i widened{};
    std::memcpy(&widened, &value, sizeof(value));
    _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask), widened);
  }
}
#endif

/// max(value, floor), but NaN where `value` is.
template <class V>
HWY_INLINE V at_least(V value, V floor) {
#if HWY_ARCH_X86
  // The instruction returns its second operand when unordered, which Highway's Max does not
  // promise.
  if constexpr (constexpr std::size_t bytes = bytes_in<V>; bytes >= 16) {
    constexpr bool single = std::is_same_v<hn::TFromV<V>, float>;
    const hn::DFromV<V> d;
    const auto a = native(floor);
    const auto b = native(value);
    if constexpr (bytes == 16 && single) return from_native(d, _mm_max_ps(a, b));
    if constexpr (bytes == 16 && !single) return from_native(d, _mm_max_pd(a, b));
    if constexpr (bytes == 32 && single) return from_native(d, _mm256_max_ps(a, b));
    if constexpr (bytes == 32 && !single) return from_native(d, _mm256_max_pd(a, b));
    if constexpr (bytes == 64 && single) return from_native(d, _mm512_maskz_max_ps(0xFFFF, a, b));
    if constexpr (bytes == 64 && !single) return from_native(d, _mm512_maskz_max_pd(0xFF, a, b));
  }
#endif
  return hn::IfThenElse(hn::Lt(value, floor), floor, value);
}

#if HWY_ARCH_X86 && defined(HWY_DISABLE_F16C)
inline constexpr bool converts_float16 = false;
#else
inline constexpr bool converts_float16 = !is_fallback;
#endif

/// From the bits of float16 to a whole vector of floats, where `converts_float16`.
template <class D, class V>
HWY_INLINE hn::Vec<D> widen_float16(D d, [[maybe_unused]] V halves) {
#if HWY_TARGET == HWY_AVX3
  return from_native(d, _mm512_maskz_cvtph_ps(0xFFFF, native(halves)));
#elif HWY_TARGET == HWY_AVX2
  return from_native(d, _mm256_cvtph_ps(native(halves)));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR
  return from_native(d, vcvt_f32_f16(vreinterpret_f16_u16(native(halves))));
#else
  return hn::Zero(d);
#endif
}

/// The way back, to nearest in any rounding mode. For x86 alone.
template <class D, class V>
HWY_INLINE hn::Vec<D> narrow_float16(D d, [[maybe_unused]] V floats) {
#if HWY_TARGET == HWY_AVX3
  return from_native(d, _mm512_maskz_cvtps_ph(0xFFFF, native(floats), _MM_FROUND_TO_NEAREST_INT));
#elif HWY_TARGET == HWY_AVX2
  return from_native(d, _mm256_cvtps_ph(native(floats), _MM_FROUND_TO_NEAREST_INT));
#else
  return hn::Zero(d);
#endif
}

#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && !defined(HWY_DISABLE_BMI2_FMA)
inline constexpr bool has_assembly_fma = true;
#else
inline constexpr bool has_assembly_fma = false;
#endif

/// sum += a * b for floats, in the register of `sum`, where `has_assembly_fma`. In a long body GCC
/// would rather overwrite a factor, and then move or spill the sums.
template <class V>
HWY_INLINE void add_in_place([[maybe_unused]] typename Native<hn::DFromV<V>>::Type& sum,
                             [[maybe_unused]] V a, [[maybe_unused]] V b) {
#if HWY_ARCH_X86
  asm("vfmadd231ps" KDISPATCH_OPERANDS(0, 1, 2) : "+v"(sum) : "v"(native(a)), "v"(native(b)));
#endif
}

/// sum + a * b, in place where that is possible.
template <class V>
HWY_INLINE V add_product(V sum, V a, V b) {
  if constexpr (has_assembly_fma) {
    auto total = native(sum);
    add_in_place(total, a, b);
    return from_native(hn::DFromV<V>(), total);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

/// Keeps three of 16 registers free for a tile's operands. GCC would fill one with a constant for
/// the epilogue, and spill a sum.
HWY_INLINE void reserve_operand_registers() {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" ::: "xmm13", "xmm14", "xmm15");
#endif
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
