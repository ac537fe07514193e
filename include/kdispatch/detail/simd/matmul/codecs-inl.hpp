// Codecs tell the low-precision tile (lowp_tile-inl.hpp) how to turn a word of B into operands, and
// how to multiply those. So one tile serves 16-bit floats, 8-bit integers, and quantized weights
// against floats. A codec has:
//
//   Sum, Element  the type of a lane of sums, and that of A's elements
//   parts         how many words of A meet one word of B
//   decode        the operand from B for one of those parts
//   mul_add       sum + a * b, where `a` has the same word in each lane
//   by_pairs      true if it has `multiply` and `add` in place of `mul_add`
//   Origin        what `decode` subtracts from the codes to apply their zero points
//   by_squares    optional: true if the tile multiplies with Arm's i8mm (squares-inl.hpp)
//   in_cache      optional: if it is declared, B is already cached, and the tile does not prefetch
#ifndef KDISPATCH_CODECS_INL
#define KDISPATCH_CODECS_INL

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/simd/dot_products-inl.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE Vec<T> load_words(const std::byte* group, Index col) {
  return hn::LoadU(Tag<T>(), reinterpret_cast<const T*>(group) + col);
}

/// The `Origin` of a codec whose weights have no zero points, or whose caller applies them to the
/// finished sums.
struct NoOrigin {};

struct FloatCodec {
  using Sum = float;
  using Element = float;
  using Origin = NoOrigin;
  static constexpr bool by_pairs = false;

  static HWY_INLINE Vec<float> mul_add(Vec<float> sum, Vec<float> a, Vec<float> b) {
    return add_product(sum, a, b);
  }
};

struct F32Codec : FloatCodec {
  static constexpr int parts = 1;

  static HWY_INLINE Vec<float> decode(const std::byte* group, Index col, int /*part*/,
                                      NoOrigin /*none*/) {
    return load_words<float>(group, col);
  }
};

struct Bf16Codec : FloatCodec {
  static constexpr int parts = 2;

  static HWY_INLINE Vec<float> decode(const std::byte* group, Index col, int part,
                                      NoOrigin /*none*/) {
    const auto words = load_words<std::uint32_t>(group, col);
    return cast_to<float>(part == 0 ? hn::ShiftLeft<16>(words)
                                    : hn::And(words, splat(0xFFFF0000U)));
  }
};

template <class Float16>
struct F16Codec : FloatCodec {
  static constexpr int parts = 2;

  static HWY_INLINE Vec<float> decode(const std::byte* group, Index col, int part,
                                      NoOrigin /*none*/) {
    return load_as(Tag<float>(), reinterpret_cast<const Float16*>(group) + part * lowp_width + col);
  }
};

template <class Bfloat16>
struct Bf16PairCodec : F32Codec {
  using Element = Bfloat16;

  template <class V>
  static HWY_INLINE V mul_add(V sum, V a, V b) {
    return add_bfloat16_pairs(sum, a, b);
  }
};

/// Quantized weights as exact floats. A code at bit s of the fraction of 2^(23 - s) adds just
/// itself to that, so one mask and one subtraction give the code less its zero point.
template <int Bits>
struct ExactCodec : FloatCodec {
  static constexpr int parts = 32 / Bits;
  static constexpr int places = 16 / Bits;  // in each half of a word
  using Origin = Vecs<float, places>;

  static HWY_INLINE Origin origin(Vec<std::int32_t> zero_points) {
    Origin origin;
    KDISPATCH_UNROLL
    for (int place = 0; place < places; ++place)
      origin[place] = hn::Add(hn::ConvertTo(Tag<float>(), zero_points), splat(power_at(place)));
    return origin;
  }

  static HWY_INLINE Vec<float> decode(const std::byte* group, Index col, int part,
                                      const Origin& origin) {
    const int bit = bit_in_word(Bits, part);
    const int place = bit % 16 / Bits;
    const auto words = load_words<std::uint32_t>(group, col);
    const auto half =
        in_register(hn::Or(bit < 16 ? words : hn::ShiftRight<16>(words), splat(0x7F800000U)));
    const std::uint32_t mask = std::bit_cast<std::uint32_t>(power_at(place)) | ((1U << Bits) - 1)
                                                                                   << bit % 16;
    return hn::Sub(cast_to<float>(hn::And(half, splat(mask))), origin[place]);
  }

 private:
  static constexpr float power_at(int place) {
    return static_cast<float>(1 << (23 - place * Bits));
  }
};

/// True for `ExactCodec`, whose sums are scaled after each run.
template <class Codec>
concept decodes_exactly = !std::same_as<typename Codec::Origin, NoOrigin>;

/// The shuffles that widen bytes 0 and 1 of each word to 16 bits, and bytes 2 and 3.
alignas(64) inline constexpr auto pair_picks = [] {
  std::array<std::array<std::int32_t, 16>, 2> picks{};
  for (unsigned i = 0; i < 32; ++i)
    picks[i / 16][i % 16] =
        static_cast<std::int32_t>(0x80018000U + 0x00010001U * (i % 4 * 4 + i / 16 * 2));
  return picks;
}();

/// Exact products of 8-bit integers. Pairs of whole bytes would saturate in `vpmaddubsw`, so
/// `BytePairs` needs an A of 7 bits, and `ShortPairs` widens both sides to 16.
template <Instruction With>
struct IntegerCodec {
  static constexpr bool widens = With == Instruction::ShortPairs;
  static constexpr bool by_pairs = widens || With == Instruction::BytePairs;
  static constexpr bool by_squares = With == Instruction::ByteMatrix;

  using Sum = std::int32_t;
  using Element = std::conditional_t<widens, std::int16_t, std::int8_t>;
  using Origin = NoOrigin;
  using V = Vec<Sum>;
  static constexpr int parts = widens ? 2 : 1;
  /// B's codes are stored unsigned, but Arm multiplies signed bytes only.
  static constexpr int code_offset = target_isa == Isa::Neon ? 128 : 0;

  static HWY_INLINE V decode(const std::byte* group, Index col, int part, NoOrigin /*none*/) {
    const V words = load_words<Sum>(group, col);
    if constexpr (widens) {
      const V picks = hn::Load(Tag<Sum>(), pair_picks[part].data());
      return cast_to<Sum>(
          hn::TableLookupBytesOr0(cast_to<std::uint8_t>(words), cast_to<std::uint8_t>(picks)));
    } else {
      return hn::Xor(words, splat(static_cast<Sum>(0x01010101U * code_offset)));
    }
  }

  static HWY_INLINE V mul_add(V sum, V a, V b) {
    return add_byte_quads<With != Instruction::Widening>(sum, a, b);
  }
  static HWY_INLINE V multiply(V a, V b) {
    if constexpr (widens) return multiply_pairs<32>(a, b);
    return add_halves(multiply_pairs<16>(a, b));
  }
  static HWY_INLINE V add(V sum, V products) { return add_lanes<32>(sum, products); }
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
