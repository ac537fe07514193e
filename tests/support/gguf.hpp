// GGUF's tensors: a decoder that shares no code with the library, and random blocks.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <kdispatch/kdispatch.hpp>
#include <ostream>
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
  Index scales = 1;  ///< with 2, the second is that of the minimum
  Index small_scales_at = 0;
  Index small_scale_bytes = 0;

  bool has_codes() const { return weights > 1; }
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
