// GGUF's tensors: a decoder that shares no code with the library, and random blocks. It reads the
// library's codebooks, whose values gguf/test_against_gguf.py checks.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <kdispatch/kdispatch.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "support/tensor.hpp"

namespace support {

using kdispatch::GgufType;

/// A block of one type. In a type without codes, a block is one weight, which counts as its scale.
struct GgufLayout {
  GgufType type;
  const char* name;
  Index weights;
  Index bytes;
  double largest = 1;  ///< the magnitude that a weight can reach with a scale of 1
  Index scale_at = 0;
  Index scales = 1;  ///< with 2, the second is that of the minimum; NVFP4 has 4
  Index small_scales_at = 0;
  Index small_scale_bytes = 0;

  double growth = 1.06;  ///< the most memory that it may take, over the file's bytes

  bool has_codes() const { return weights > 1; }
  /// The activations that share a scale under `quantize_activations`.
  Index rounded_run() const { return type == GgufType::NVFP4 ? 16 : 32; }
  friend std::ostream& operator<<(std::ostream& out, const GgufLayout& layout) {
    return out << layout.name;
  }
};

inline constexpr auto gguf_layouts = std::to_array<GgufLayout>({
    {GgufType::F32, "F32", 1, 4},
    {GgufType::F16, "F16", 1, 2},
    {GgufType::BF16, "BF16", 1, 2},
    {GgufType::Q4_0, "Q4_0", 32, 18, 8},
    {GgufType::Q4_1, "Q4_1", 32, 20, 15, 0, 2},
    {GgufType::Q5_0, "Q5_0", 32, 22, 16},
    {GgufType::Q5_1, "Q5_1", 32, 24, 31, 0, 2},
    {GgufType::Q8_0, "Q8_0", 32, 34, 128},
    {GgufType::IQ4_NL, "IQ4_NL", 32, 18, 127},
    {GgufType::MXFP4, "MXFP4", 32, 17, 6},
    {GgufType::Q2_K, "Q2_K", 256, 84, 15 * 3, 80, 2, 0, 16},
    {GgufType::Q3_K, "Q3_K", 256, 110, 32 * 4, 108, 1, 96, 12},
    {GgufType::Q4_K, "Q4_K", 256, 144, 63 * 15, 0, 2, 4, 12},
    {GgufType::Q5_K, "Q5_K", 256, 176, 63 * 31, 0, 2, 4, 12},
    {GgufType::Q6_K, "Q6_K", 256, 210, 128 * 32, 208, 1, 192, 16},
    {GgufType::IQ4_XS, "IQ4_XS", 256, 136, 32 * 127, 0, 1, 2, 6},
    // Saved weights of version 2 hold the types above, and those of version 5 the ones below.
    {GgufType::IQ1_S, "IQ1_S", 256, 50, 15 * 1.125, 0, 1, 34, 16, 1.7},
    {GgufType::IQ1_M, "IQ1_M", 256, 56, 15 * 1.125, 0, 1, 48, 8, 2.1},
    {GgufType::IQ2_XXS, "IQ2_XXS", 256, 66, 31 * 43 / 8.0, 0, 1, 0, 0, 1.7},
    {GgufType::IQ2_XS, "IQ2_XS", 256, 74, 31 * 43 / 8.0, 0, 1, 66, 8, 1.6},
    {GgufType::IQ2_S, "IQ2_S", 256, 82, 31 * 43 / 8.0, 0, 1, 74, 8, 1.45},
    {GgufType::IQ3_XXS, "IQ3_XXS", 256, 98, 31 * 62 / 4.0, 0, 1, 66, 32, 1.45},
    {GgufType::IQ3_S, "IQ3_S", 256, 110, 31 * 15, 0, 1, 106, 4, 1.3},
    {GgufType::TQ1_0, "TQ1_0", 256, 54, 1, 52, 1, 0, 0, 1.55},
    {GgufType::TQ2_0, "TQ2_0", 256, 66, 2, 64, 1, 0, 0, 1.25},
    {GgufType::NVFP4, "NVFP4", 64, 36, 6, 0, 4, 0, 0, 1.15},
    {GgufType::Q1_0, "Q1_0", 128, 18, 1, 0, 1, 0, 0, 1.4},
    {GgufType::Q2_0, "Q2_0", 64, 18, 2, 0, 1, 0, 0, 1.15},
});

inline const GgufLayout& layout_of(GgufType type) {
  return *std::find_if(std::begin(gguf_layouts), std::end(gguf_layouts),
                       [&](const GgufLayout& layout) { return layout.type == type; });
}

class GgufBlock {
 public:
  explicit GgufBlock(const std::byte* bytes) : bytes_(bytes) {}

  /// Exact: no type's weights need more bits than a double has.
  double weight(GgufType type, int i) const {
    using enum GgufType;
    switch (type) {
      case F32: return read<float>(0);
      case F16: return half(0);
      case BF16: return static_cast<float>(read<kdispatch::bfloat16>(0));
      case Q4_0: return half(0) * (field(2, i, 4, 16) - 8);
      case Q4_1: return half(0) * field(4, i, 4, 16) + half(2);
      case Q5_0: return half(0) * (field(6, i, 4, 16) + 16 * field(2, i, 1, 1) - 16);
      case Q5_1: return half(0) * (field(8, i, 4, 16) + 16 * field(4, i, 1, 1)) + half(2);
      case Q8_0: return half(0) * read<std::int8_t>(2 + i);
      case IQ4_NL: return half(0) * curve[field(2, i, 4, 16)];
      case MXFP4: return std::ldexp(e2m1(field(1, i, 4, 16)), byte(0) - 127);
      case Q2_K:
        return half(80) * (byte(i / 16) & 15) * field(16, i, 2, 32) -
               half(82) * (byte(i / 16) >> 4);
      case Q3_K:
        return half(108) * (field(96, i / 16, 4, 8) + 16 * field(104, i / 16, 2, 4) - 32) *
               (field(32, i, 2, 32) + 4 * field(0, i, 1, 32) - 4);
      case Q4_K: return above_minimum(i / 32, field(16, i, 4, 32));
      case Q5_K: return above_minimum(i / 32, field(48, i, 4, 32) + 16 * field(16, i, 1, 32));
      case Q6_K:
        return half(208) * read<std::int8_t>(192 + i / 16) *
               (field(0, i, 4, 64) + 16 * field(128, i, 2, 32) - 32);
      case IQ4_XS:
        return half(0) * (field(4, i / 32, 4, 1) + 16 * field(2, i / 32, 2, 1) - 32) *
               curve[field(8, i, 4, 16)];
      case IQ1_S: {
        const int run = 272 + i / 32 * 16;
        return half(0) * (2 * bits(run + 12, 3) + 1) *
               iq1(byte(2 + i / 8) + 256 * bits(run + i / 8 % 4 * 3, 3), i, bits(run + 15, 1));
      }
      case IQ1_M: {
        int scale = 0;
        for (int part = 0; part < 4; ++part) scale |= byte(49 + 2 * part) >> 4 << (4 * part);
        return static_cast<float>(kdispatch::float16::from_bits(scale)) *
               (2.0 * bits(384 + i / 64 * 16 + i / 16 % 4 * 3, 3) + 1) *
               iq1(byte(i / 8) + 256 * bits(256 + i / 8 * 4, 3), i, bits(259 + i / 8 * 4, 1));
      }
      case IQ2_XXS: {
        const int word = 48 + i / 32 * 64;
        return half(0) * (0.5 + bits(word + 28, 4)) * even_sign(word + i / 8 % 4 * 7, i) *
               iq2(kdispatch::detail::iq2_xxs_codebook, byte(2 + i / 32 * 8 + i / 8 % 4), i);
      }
      case IQ2_XS:
        return half(0) * (0.5 + field(66, i / 16, 4, 1)) * even_sign(25 + i / 8 * 16, i) *
               iq2(kdispatch::detail::iq2_xs_codebook, bits(16 + i / 8 * 16, 9), i);
      case IQ2_S:
        return half(0) * (0.5 + field(74, i / 16, 4, 1)) * (1 - 2 * field(34, i, 1, 1)) *
               iq2(kdispatch::detail::iq2_s_codebook,
                   byte(2 + i / 8) + 256 * field(66, i / 8, 2, 1), i);
      case IQ3_XXS: {
        const int word = 528 + i / 32 * 32;
        const int rank =
            entry(kdispatch::detail::iq3_xxs_codebook, byte(2 + i / 4)) >> (i % 4 * 4) & 7;
        return half(0) * (0.5 + bits(word + 28, 4)) * even_sign(word + i / 8 % 4 * 7, i) *
               (rank == 7 ? 31 : 2 + 4 * rank);
      }
      case IQ3_S: {
        const int index = byte(2 + i / 4) + 256 * field(66, i / 4, 1, 1);
        return half(0) * (1 + 2 * field(106, i / 32, 4, 1)) * (1 - 2 * field(74, i, 1, 1)) *
               (1 + 2 * (entry(kdispatch::detail::iq3_s_codebook, index) >> (i % 4 * 4) & 7));
      }
      case TQ1_0:
        return half(52) * (i < 160   ? trit(i % 32, i / 32)
                           : i < 240 ? trit(32 + i % 16, i / 16 - 10)
                                     : trit(48 + i % 4, i / 4 - 60));
      case TQ2_0: return half(64) * (field(0, i, 2, 32) - 1);
      case NVFP4: return e4m3(byte(i / 16)) * e2m1(field(4, i, 4, 8));
      case Q1_0: return half(0) * (2 * field(2, i, 1, 1) - 1);
      case Q2_0: return half(0) * (field(2, i, 2, 1) - 1);
    }
    return NAN;
  }

 private:
  static constexpr std::array curve{-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};

  /// A sign, two bits of exponent and one of fraction.
  static double e2m1(int code) {
    const int exponent = code >> 1 & 3;
    const double fraction = (code & 1) / 2.0;
    const double magnitude = exponent == 0 ? fraction : std::ldexp(1 + fraction, exponent - 1);
    return code < 8 ? magnitude : -magnitude;
  }

  /// Without a sign, and with 0 in place of NaN.
  static double e4m3(int code) {
    const int exponent = code >> 3 & 15;
    if (code == 127) return 0;
    return std::ldexp((exponent > 0 ? 1 : 0) + (code & 7) / 8.0, std::max(exponent, 1) - 7);
  }

  static int entry(const char* codebook, Index index) {
    return std::stoi(std::string(codebook + 4 * index, 4), nullptr, 16);
  }
  static double iq1(int index, int i, int lowered) {
    return (entry(kdispatch::detail::iq1_s_codebook, index) >> (i % 8 * 2) & 3) - 0.875 -
           lowered / 4.0;
  }
  static double iq2(const char* codebook, int index, int i) {
    return std::array{2.0, 6.25, 10.75}.at(entry(codebook, index) >> (i % 8 * 2) & 3);
  }

  /// `count` bits, from the block's bit `first` on.
  int bits(int first, int count) const {
    int value = 0;
    for (int bit = 0; bit < count; ++bit) value |= field(0, first + bit, 1, 1) << bit;
    return value;
  }
  /// Seven signs are stored, and the product of all eight is 1.
  int even_sign(int first, int i) const {
    const auto stored = static_cast<unsigned>(bits(first, 7));
    return (i % 8 < 7 ? bits(first + i % 8, 1) : std::popcount(stored) % 2) == 0 ? 1 : -1;
  }
  int trit(int at, int place) const {
    int fraction = byte(at);
    for (; place > 0; --place) fraction = fraction * 3 % 256;
    return fraction * 3 / 256 - 1;
  }

  template <class T>
  T read(int at) const {
    T value;
    std::memcpy(static_cast<void*>(&value), bytes_ + at, sizeof(T));
    return value;
  }
  int byte(int at) const { return read<std::uint8_t>(at); }
  double half(int at) const { return static_cast<float>(read<kdispatch::float16>(at)); }

  /// Field `i` of an array in which each `width` bytes hold their first `width` fields in their
  /// lowest bits, the next `width` in the bits above, and so on.
  int field(int at, int i, int bits, int width) const {
    const int group = width * 8 / bits;
    return byte(at + i / group * width + i % width) >> (i % group / width * bits) &
           ((1 << bits) - 1);
  }

  /// Twelve bytes hold a scale and a minimum of six bits for each of eight runs. Those of the last
  /// four runs keep their top two bits above those of the first four.
  double above_minimum(int run, int code) const {
    const auto six_bits = [&](int which) {
      const int shared = byte(4 + 4 * which + run % 4);
      return run < 4 ? shared & 63 : (byte(8 + run) >> (4 * which) & 15) + 16 * (shared >> 6);
    };
    return half(0) * six_bits(0) * code - half(2) * six_bits(1);
  }

  const std::byte* bytes_;
};

/// A row of blocks for each of `n` outputs.
struct GgufTensor {
  /// Random codes, under scales that keep the weights within about `amplitude`.
  GgufTensor(Random& random, GgufType type, Index inputs, Index outputs, double amplitude = 1)
      : layout(layout_of(type)), k(inputs), n(outputs), bytes(blocks() * layout.bytes) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.between(0, 255));
    draw_scales(random, amplitude);
  }

  Index blocks() const { return k / layout.weights * n; }

  void draw_scales(Random& random, double amplitude) {
    for_each_scale([&] { return amplitude / layout.largest * random.real(); });
  }

  template <class Next>
  void for_each_scale(const Next& next) {
    for (Index block = 0; block < blocks(); ++block) {
      for (Index which = 0; which < layout.scales; ++which) set_scale(block, which, next());
    }
  }

  /// To about `value`. MXFP4 has only powers of two, and one code for all that is not finite.
  void set_scale(Index block, Index which, double value) {
    const auto write = [&](auto scale) {
      std::memcpy(&bytes[block * layout.bytes + layout.scale_at + 2 * which], &scale,
                  sizeof(scale));
    };
    const auto single = static_cast<float>(value);
    std::byte* const first = &bytes[block * layout.bytes];
    if (layout.type == GgufType::NVFP4) {  // the top bits of a float16, at half the bias
      const int code = (kdispatch::float16(std::abs(single)).bits() >> 7) - 64;
      first[which] = static_cast<std::byte>(std::clamp(code, 1, 126));
      return;
    }
    for (int part = 0; part < 4 && layout.type == GgufType::IQ1_M; ++part) {
      const auto nibble =
          static_cast<std::byte>(kdispatch::float16(single).bits() >> (4 * part) << 4);
      first[49 + 2 * part] = (first[49 + 2 * part] & std::byte{15}) | nibble;
    }
    if (layout.type == GgufType::IQ1_M) return;
    if (layout.type == GgufType::F32) return write(single);
    if (layout.type == GgufType::BF16) return write(kdispatch::bfloat16(single));
    if (layout.type != GgufType::MXFP4) return write(kdispatch::float16(single));
    if (!std::isfinite(value)) return write(std::uint8_t{255});
    write(static_cast<std::uint8_t>(std::clamp(std::ilogb(value), -127, 127) + 127));
  }

  /// [n, k], each rounded once to float.
  Values table() const {
    Values values;
    values.reserve(n * k);
    for (Index block = 0; block < blocks(); ++block) {
      const GgufBlock reader(&bytes[block * layout.bytes]);
      for (int i = 0; i < layout.weights; ++i) {
        values.push_back(static_cast<float>(reader.weight(layout.type, i)));
      }
    }
    return values;
  }

  GgufLayout layout;
  Index k;
  Index n;
  Bytes bytes;
};

}  // namespace support
