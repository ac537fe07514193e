// Rewrites the blocks of those GGUF types whose codes are not plain bit fields, such as indices
// into a codebook. Each becomes a code for each weight, which stands for the same value exactly.
// The repacker (gguf_repacker.hpp) then moves those as it moves the blocks of any other type.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kdispatch/detail/weights/bit_fields.hpp"
#include "kdispatch/detail/weights/gguf_codebooks.hpp"
#include "kdispatch/plan/register_tile.hpp"
#include "kdispatch/types/float16.hpp"

namespace kdispatch::detail {

/// One of our blocks, for one column, with a byte for each number. gguf_layout.hpp has the meaning.
struct PlainBlock {
  std::array<std::uint16_t, 2> scales;   ///< the bits of the scale, and of the minimums' scale
  std::array<std::uint8_t, 16> factors;  ///< one for each run, and then any minimums
  std::array<std::uint8_t, super_block> codes;
};

/// Writes the `part`-th of our blocks that lie in a file's block.
using BlockRewriter = void (*)(const std::uint8_t* block, Index part, PlainBlock& to);

namespace rewrite {

/// Eight codes, one in each byte.
using Octet = std::uint64_t;
inline constexpr Octet each_byte = 0x0101010101010101;

inline void put(Octet codes, Index index, PlainBlock& to) {
  std::memcpy(&to.codes[8 * index], &codes, sizeof(codes));
}

/// Moves each of eight bits to the low end of a byte.
inline Octet spread(unsigned bits) {
  return ((bits * each_byte & 0x8040201008040201) + 0x7F * each_byte) >> 7U & each_byte;
}

/// The file holds seven signs. The eighth makes the number of negative weights even.
inline Octet even_signs(unsigned bits) {
  return spread((bits & 127U) | (std::popcount(bits & 127U) & 1U) << 7U);
}

/// The entries of a codebook, with a byte for each weight.
template <const char* const& Digits, int Entries, int Weights>
const std::array<Octet, Entries>& codebook() {
  static const auto entries = [] {
    constexpr int bits = 16 / Weights;
    std::array<Octet, Entries> all{};
    for (Index entry = 0; entry < Entries; ++entry) {
      Octet packed = 0;
      std::from_chars(Digits + 4 * entry, Digits + 4 * entry + 4, packed, 16);
      for (int i = 0; i < Weights; ++i)
        all[entry] |= (packed >> (bits * i)) % (1U << bits) << (8 * i);
    }
    return all;
  }();
  return entries;
}

/// In all IQ types, a run's stored number s stands for a factor of 2 s + 1.
inline std::uint8_t odd(unsigned stored) { return static_cast<std::uint8_t>(2 * stored + 1); }

inline void odd_nibbles(const std::uint8_t* array, int runs, PlainBlock& to) {
  for (int run = 0; run < runs; ++run) to.factors[run] = odd(BitPlane{0, 4}.read(array, run));
}

/// Each run has four indices of a byte, and a word of 4 x 7 signs and a factor.
inline void iq2_xxs(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq2_xxs_codebook, 256, 8>();
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  for (Index run = 0; run < 8; ++run) {
    const std::uint8_t* const indices = block + 2 + 8 * run;
    const auto word = read_unaligned<std::uint32_t>(indices + 4);
    to.factors[run] = odd(word >> 28U);
    for (Index i = 0; i < 4; ++i)
      put(entries[indices[i]] | even_signs(word >> (7 * i)) << 2U, 4 * run + i, to);
  }
}

/// Each eight weights have an index of 9 bits and 7 signs. The factors follow.
inline void iq2_xs(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq2_xs_codebook, 512, 8>();
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  odd_nibbles(block + 66, 16, to);
  for (Index i = 0; i < 32; ++i) {
    const unsigned bits = read_unaligned<std::uint16_t>(block + 2, i);
    put(entries[bits % 512] | even_signs(bits / 512) << 2U, i, to);
  }
}

/// After the scale come the indices' low bytes, the signs, their two high bits, and the factors.
inline void iq2_s(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq2_s_codebook, 1024, 8>();
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  odd_nibbles(block + 74, 16, to);
  for (int i = 0; i < 32; ++i)
    put(entries[block[2 + i] + 256 * BitPlane{66, 2}.read(block, i)] | spread(block[34 + i]) << 2U,
        i, to);
}

/// An index of a byte covers four weights. Then each run has a word, as in IQ2_XXS.
inline void iq3_xxs(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq3_xxs_codebook, 256, 4>();
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  for (Index i = 0; i < 32; ++i) {
    const auto word = read_unaligned<std::uint32_t>(block + 66, i / 4);
    to.factors[i / 4] = odd(word >> 28U);
    const Octet magnitudes = entries[block[2 + 2 * i]] | entries[block[3 + 2 * i]] << 32U;
    put(magnitudes | even_signs(word >> (i % 4 * 7)) << 3U, i, to);
  }
}

/// After the scale come the indices' low bytes, their ninth bits, the signs and the factors.
inline void iq3_s(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq3_s_codebook, 512, 4>();
  const auto entry = [&](int i) {
    return entries[block[2 + i] + 256 * BitPlane{66, 1}.read(block, i)];
  };
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  odd_nibbles(block + 106, 8, to);
  for (int i = 0; i < 32; ++i)
    put(entry(2 * i) | entry(2 * i + 1) << 32U | spread(block[74 + i]) << 3U, i, to);
}

/// Each run has 16 bits: the high 3 of each of four indices, a factor f, and the sign of the 1/8
/// that is added to its values. In eighths, a weight is then 8 f times its code, less 7 f or 9 f.
inline void iq1_s(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq1_s_codebook, 2048, 8>();
  to.scales.fill(read_unaligned<std::uint16_t>(block));
  for (Index run = 0; run < 8; ++run) {
    const unsigned bits = read_unaligned<std::uint16_t>(block + 34, run);
    const unsigned factor = odd(bits >> 12U & 7U);
    to.factors[run] = static_cast<std::uint8_t>(8 * factor);
    to.factors[8 + run] = static_cast<std::uint8_t>((bits >> 15U == 0 ? 7 : 9) * factor);
    for (Index i = 0; i < 4; ++i)
      put(entries[block[2 + 4 * run + i] + 256 * (bits >> (3 * i) & 7U)], 4 * run + i, to);
  }
}

/// After the indices' low bytes, each has a nibble with its high 3 bits and the sign of its 1/8.
/// Then come four times 16 bits, each with four factors and a quarter of the scale.
inline void iq1_m(const std::uint8_t* block, Index /*part*/, PlainBlock& to) {
  const auto& entries = codebook<iq1_s_codebook, 2048, 8>();
  unsigned scale = 0;
  for (Index quarter = 0; quarter < 4; ++quarter) {
    const unsigned bits = read_unaligned<std::uint16_t>(block + 48, quarter);
    scale |= bits >> 12U << (4 * quarter);
    for (Index i = 0; i < 4; ++i) to.factors[4 * quarter + i] = odd(bits >> (3 * i) & 7U);
  }
  to.scales[0] = static_cast<std::uint16_t>(scale);
  for (int i = 0; i < 32; ++i) {
    const unsigned nibble = BitPlane{32, 4}.read(block, i);
    put(entries[block[i] + 256 * (nibble % 8)] | nibble / 8 * 4 * each_byte, i, to);
  }
}

/// Writes 32 weights of `scale * (digit(i) - 1)`. Our codes of 2 bits stand for -2 to 1, so both
/// factors change their sign.
template <class Digit>
void put_ternary(const std::uint8_t* scale, const Digit& digit, PlainBlock& to) {
  to.scales[0] = read_unaligned<std::uint16_t>(scale) ^ 0x8000U;
  for (int i = 0; i < 32; ++i) to.codes[i] = static_cast<std::uint8_t>(3 - digit(i));
}

/// A byte is a fraction of 256, whose digits in base 3 are weights. The bytes come in groups of 32,
/// 16 and 4, and a group gives the first digit of each of its bytes before any second one.
inline void tq1_0(const std::uint8_t* block, Index part, PlainBlock& to) {
  const auto digit = [&](Index i) {
    static constexpr std::array<unsigned, 5> powers{1, 3, 9, 27, 81};
    const Index at = 32 * part + i;
    const auto of_group = [&](Index first_byte, Index bytes, Index index) {
      return block[first_byte + index % bytes] * powers[index / bytes] % 256 * 3 / 256;
    };
    return at < 160   ? of_group(0, 32, at)
           : at < 240 ? of_group(32, 16, at - 160)
                      : of_group(48, 4, at - 240);
  };
  put_ternary(block + 52, digit, to);
}

inline void tq2_0(const std::uint8_t* block, Index part, PlainBlock& to) {
  put_ternary(
      block + 64, [&](Index i) { return block[part / 4 * 32 + i] >> (part % 4 * 2) & 3; }, to);
}

inline void q2_0(const std::uint8_t* block, Index part, PlainBlock& to) {
  put_ternary(
      block,
      [&](int i) {
        return BitPlane{2, 2}.read(block + 8 * part, i);
      },
      to);
}

inline void q1_0(const std::uint8_t* block, Index part, PlainBlock& to) {
  to.scales[0] = read_unaligned<std::uint16_t>(block);
  for (Index i = 0; i < 4; ++i) put(spread(block[2 + 4 * part + i]), i, to);
}

/// A scale has 4 bits of exponent and 3 of fraction, and fits a float16. It is halved, since the
/// codes' values are doubled. As in llama.cpp, the byte 127 stands for 0.
inline void nvfp4(const std::uint8_t* block, Index part, PlainBlock& to) {
  const unsigned exponent = block[part] >> 3U & 15U;
  const unsigned fraction = block[part] & 7U;
  const unsigned steps = exponent == 0 ? fraction : (8 + fraction) << (exponent - 1);
  to.scales[0] = float16(block[part] == 127 ? 0 : static_cast<float>(steps) * 0x1p-10F).bits();
  const auto nibbles = read_unaligned<Octet>(block + 4, part);
  put(nibbles & 15 * each_byte, 0, to);
  put(nibbles >> 4U & 15 * each_byte, 1, to);
}

}  // namespace rewrite
}  // namespace kdispatch::detail
