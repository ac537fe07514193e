// What differs between targets or between Highway's versions.
#ifndef KDISPATCH_PLATFORM_INL
#define KDISPATCH_PLATFORM_INL

#include <hwy/highway.h>
#include <algorithm>
#include <cassert>
#include <concepts>
#include <cstddef>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/detail/simd/stack_alignment.hpp"
#include "kdispatch/plan/register_tile.hpp"

// Register tiles are arrays, which stay in registers only if their loops are unrolled whole.
// GCC drops the request if the loop's bound is an expression: give the bound a name.
#define KDISPATCH_UNROLL _Pragma("GCC unroll 16")
/// A loop over the `Rows` of a tile as `r`, with no lambda for the compiler to instantiate.
#define KDISPATCH_FOR_ROWS \
  KDISPATCH_UNROLL         \
  for (int r = 0; r < Rows; ++r)
#define KDISPATCH_FOR_VECTORS \
  KDISPATCH_UNROLL            \
  for (int v = 0; v < Vectors; ++v)
// A lambda does not inherit the target of the function around it.
#define KDISPATCH_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_AVX3
inline constexpr Isa target_isa = Isa::Avx512;
#elif HWY_TARGET == HWY_AVX2
inline constexpr Isa target_isa = Isa::Avx2;
#elif HWY_TARGET == HWY_SSE4
inline constexpr Isa target_isa = Isa::Sse4;
#elif HWY_TARGET == HWY_SCALAR
inline constexpr Isa target_isa = Isa::Scalar;
#else
inline constexpr Isa target_isa = Isa::Neon;
#endif

/// The lanes of a whole vector.
template <class T>
inline constexpr Index lanes = std::max<Index>(vector_bytes(target_isa) / Index{sizeof(T)}, 1);
/// Exactly `Most` lanes, a power of two, or a whole vector if that has fewer.
template <class T, Index Most>
using TagOfAtMost = hn::FixedTag<T, static_cast<std::size_t>(std::min(Most, lanes<T>))>;
template <class T>
using Tag = hn::FixedTag<T, static_cast<std::size_t>(lanes<T>)>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class D>
inline constexpr Index lanes_in = static_cast<Index>(hn::MaxLanes(D()));
static_assert(lanes_in<Tag<float>> == lanes<float>, "MaxLanes need only be an upper bound");
template <class T>
inline constexpr Index width = panel_width(target_isa, sizeof(T));
inline constexpr int registers = vector_registers(target_isa);
inline constexpr int panel_vectors = tile_vectors(target_isa);

/// The fallbacks for CPUs without AVX2 get fewer kernels, which keeps compile times down.
inline constexpr bool is_fallback = target_isa == Isa::Scalar || target_isa == Isa::Sse4;

/// An array of vectors. On Arm, `std::array`'s constructor lacks the target that a vector's needs.
template <class V, std::size_t Count>
struct Registers {
  HWY_INLINE Registers() {}  // NOLINT(modernize-use-equals-default): a defaulted one lacks it too
  template <std::same_as<V>... Rest>
  HWY_INLINE Registers(V first, Rest... rest) : items{first, rest...} {}

  HWY_INLINE V& operator[](std::size_t index) { return items[index]; }
  HWY_INLINE const V& operator[](std::size_t index) const { return items[index]; }

  V items[Count];
};

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  KDISPATCH_REQUIRE_SAFE_SPILLS();
  return hn::Set(Tag<T>(), value);
}

template <class T, class V>
HWY_INLINE Vec<T> cast_to(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

template <class V>
HWY_INLINE auto sum_of(V vector) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), vector));
}

template <class V>
HWY_INLINE auto max_of(V vector) {
  return hn::GetLane(hn::MaxOfLanes(hn::DFromV<V>(), vector));
}

// Shuffles are cheap within the 128-bit blocks of a vector, so transposes work on squares of a
// block's lanes, one square in each block.
template <class T>
inline constexpr Index block_lanes = std::min<Index>(lanes<T>, 16 / sizeof(T));
template <class T>
using BlockTag = TagOfAtMost<T, block_lanes<T>>;
template <class T>
using Square = Registers<Vec<T>, block_lanes<T>>;

/// Block `i` of the result comes from `rows[first + i * block_lanes] + col`.
template <class D, class Rows>
HWY_INLINE hn::Vec<D> load_blocks(D d, const Rows& rows, Index first, Index col) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (block_lanes<hn::TFromD<D>> < lanes_in<D>) {
    const hn::Half<D> dh;
    return hn::Combine(d, load_blocks(dh, rows, first + lanes_in<D> / 2, col),
                       load_blocks(dh, rows, first, col));
  } else
#endif
  {
    return hn::LoadU(d, rows[first] + col);
  }
}

/// The way back.
template <class V, class Rows>
HWY_INLINE void store_blocks(V vector, const Rows& rows, Index first, Index col) {
  using D = hn::DFromV<V>;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (block_lanes<hn::TFromD<D>> < lanes_in<D>) {
    const hn::Half<D> dh;
    store_blocks(hn::LowerHalf(dh, vector), rows, first, col);
    store_blocks(hn::UpperHalf(dh, vector), rows, first + lanes_in<D> / 2, col);
  } else
#endif
  {
    hn::StoreU(vector, D(), rows[first] + col);
  }
}

/// Combines a vector's blocks with `op`, such as a sum or a maximum.
template <class V, class Op>
HWY_INLINE auto fold_blocks(V vector, [[maybe_unused]] const Op& op) {
#if HWY_TARGET != HWY_SCALAR
  using D = hn::DFromV<V>;
  if constexpr (block_lanes<hn::TFromD<D>> < lanes_in<D>) {
    const hn::Half<D> dh;
    return fold_blocks(op(hn::LowerHalf(dh, vector), hn::UpperHalf(dh, vector)), op);
  } else
#endif
  {
    return vector;
  }
}

/// Lane `i` of each block of the result combines the lanes of that block of `in[i]` with `op`.
template <class T, class Op>
HWY_INLINE Vec<T> fold_across(const Square<T>& in, [[maybe_unused]] const Op& op) {
#if HWY_TARGET == HWY_SCALAR
  return in[0];
#else
  const auto fold = [&](Vec<T> a, Vec<T> b) KDISPATCH_LAMBDA {
    return op(hn::InterleaveLower(Tag<T>(), a, b), hn::InterleaveUpper(Tag<T>(), a, b));
  };
  if constexpr (block_lanes<T> == 2) {
    return fold(in[0], in[1]);
  } else {
    return fold(fold(in[0], in[2]), fold(in[1], in[3]));
  }
#endif
}

struct AddVectors {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Add(a, b);
  }
};

struct MaxOfVectors {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Max(a, b);
  }
};

template <class V>
HWY_INLINE auto add_blocks(V vector) {
  return fold_blocks(vector, AddVectors());
}

template <class T>
HWY_INLINE Vec<T> add_across(const Square<T>& in) {
  return fold_across<T>(in, AddVectors());
}

/// The lower halves of each block of `a` and `b` interleaved, and then the upper ones.
template <class V>
HWY_INLINE Registers<V, 2> interleaved(V a, V b) {
#if HWY_TARGET == HWY_SCALAR
  return {a, b};
#else
  return {hn::InterleaveLower(hn::DFromV<V>(), a, b), hn::InterleaveUpper(hn::DFromV<V>(), a, b)};
#endif
}

template <class T>
HWY_INLINE Square<T> transposed_blocks(const Square<T>& in) {
  if constexpr (block_lanes<T> == 1) {
    return in;
  } else if constexpr (block_lanes<T> == 2) {
    return interleaved(in[0], in[1]);
  } else {
    const auto even = interleaved(in[0], in[2]);
    const auto odd = interleaved(in[1], in[3]);
    const auto low = interleaved(even[0], odd[0]);
    const auto high = interleaved(even[1], odd[1]);
    return {low[0], low[1], high[0], high[1]};
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
