// The one place for inline assembly and intrinsics.

namespace kdispatch::detail::HWY_NAMESPACE {

/// The compiler's own vector with the lanes of `D`. A C-style cast turns it into `__m256i` and kin.
template <class D>
struct Native {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef hn::TFromD<D> Type __attribute__((vector_size(sizeof(hn::TFromD<D>) * lanes_in<D>)));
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

/// Hides an index from the optimiser, which would otherwise trade it for a counter in each row.
HWY_INLINE Index opaque(Index& index) {
#if HWY_ARCH_X86
  asm("" : "+r"(index));
#endif
  return index;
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

}  // namespace kdispatch::detail::HWY_NAMESPACE
