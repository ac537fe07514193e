// Where a GGUF file keeps the parts of each type's blocks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kdispatch/detail/weights/gguf_rewrites.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/register_tile.hpp"
#include "kdispatch/types/weight_options.hpp"

namespace kdispatch::detail {

/// Writes the bytes of a block's factors, and then those of its minimums, `lowp_width` apart.
using FactorReader = void (*)(const std::uint8_t* block, std::uint8_t* to);

template <int At, int Count = 16>
void read_factor_bytes(const std::uint8_t* block, std::uint8_t* to) {
  for (int run = 0; run < Count; ++run) to[run * lowp_width] = block[At + run];
}

template <int Runs, BitPlane Low, BitPlane High>
void read_signed_factors(const std::uint8_t* block, std::uint8_t* to) {
  _Pragma("GCC unroll 16") for (int run = 0; run < Runs; ++run) to[run * lowp_width] =
      static_cast<std::uint8_t>(Low.read(block, run) + 16 * High.read(block, run) - 32);
}

/// Of six bits. Those of the first four runs have a byte each, whose top bits are those of the last
/// four; the rest of these are the halves of four more bytes.
template <int At>
void read_factors_and_minimums(const std::uint8_t* block, std::uint8_t* to) {
  for (int half = 0; half < 2; ++half, to += 8 * lowp_width) {
    for (int run = 0; run < 4; ++run) {
      const int own = block[At + 4 * half + run];
      const int shared = block[At + 8 + run] >> (4 * half) & 15;
      to[run * lowp_width] = static_cast<std::uint8_t>(own & 63);
      to[(run + 4) * lowp_width] = static_cast<std::uint8_t>((own >> 6) * 16 + shared);
    }
  }
}

/// Places are in bytes from a block's start.
struct GgufBlock {
  GgufType file_type;
  ElementType type;
  int bytes;
  int scale_at = 0;  ///< the scale of the minimums follows it
  BitPlane low{};
  BitPlane high{};
  FactorReader factors = nullptr;
  /// If set, the places above are in the `PlainBlock` that this writes.
  BlockRewriter rewrite = nullptr;
  int parts = 1;  ///< how many of our blocks it becomes

  constexpr Index weights() const { return std::max(parts * format_of(type).blocks.size, 1); }
};

template <ElementType Type>
constexpr GgufBlock rewritten(GgufType file_type, int bytes, int weights, BlockRewriter rewrite) {
  constexpr BlockShape blocks = format_of(Type).blocks;
  constexpr int factors = blocks.size / blocks.run * (blocks.has_minimums ? 2 : 1);
  return {
      file_type,
      Type,
      bytes,
      offsetof(PlainBlock, scales),
      {offsetof(PlainBlock, codes), 8, 4},
      {},
      blocks.has_factors() ? read_factor_bytes<offsetof(PlainBlock, factors), factors> : nullptr,
      rewrite,
      weights / blocks.size};
}

/// A template, so that only a file that imports compiles the functions in it.
template <class = void>
const auto& gguf_blocks() {
  using enum ElementType;
  using File = GgufType;
  // clang-format off
  static constexpr std::array<GgufBlock, 28> blocks{{
      {File::F32, F32, 4},
      {File::F16, F16, 2},
      {File::BF16, BF16, 2},
      {File::Q4_0, Q4_0, 18, 0, {2, 4, 16}},
      {File::Q4_1, Q4_1, 20, 0, {4, 4, 16}},
      {File::Q5_0, Q5_0, 22, 0, {6, 4, 16}, {2, 1, 1}},
      {File::Q5_1, Q5_1, 24, 0, {8, 4, 16}, {4, 1, 1}},
      {File::Q8_0, Q8_0, 34, 0, {2, 8, 32}},
      {File::Q2_K, Q2_K, 84, 80, {16, 2, 32}, {}, read_factor_bytes<0>},
      {File::Q3_K, Q3_K, 110, 108, {32, 2, 32}, {0, 1, 32},
       read_signed_factors<16, BitPlane{96, 4, 8}, BitPlane{104, 2, 4}>},
      {File::Q4_K, Q4_K, 144, 0, {16, 4, 32}, {}, read_factors_and_minimums<4>},
      {File::Q5_K, Q5_K, 176, 0, {48, 4, 32}, {16, 1, 32}, read_factors_and_minimums<4>},
      {File::Q6_K, Q6_K, 210, 208, {0, 4, 64}, {128, 2, 32}, read_factor_bytes<192>},
      {File::IQ4_NL, IQ4_NL, 18, 0, {2, 4, 16}},
      {File::IQ4_XS, IQ4_XS, 136, 0, {8, 4, 16}, {},
       read_signed_factors<8, BitPlane{4, 4, 1}, BitPlane{2, 2, 1}>},
      {File::MXFP4, MXFP4, 17, 0, {1, 4, 16}},
      rewritten<IQ1_S>(File::IQ1_S, 50, 256, rewrite::iq1_s),
      rewritten<IQ1_M>(File::IQ1_M, 56, 256, rewrite::iq1_m),
      rewritten<IQ2_XXS>(File::IQ2_XXS, 66, 256, rewrite::iq2_xxs),
      rewritten<IQ2_XS>(File::IQ2_XS, 74, 256, rewrite::iq2_xs),
      rewritten<IQ2_S>(File::IQ2_S, 82, 256, rewrite::iq2_s),
      rewritten<IQ3_XXS>(File::IQ3_XXS, 98, 256, rewrite::iq3_xxs),
      rewritten<IQ3_S>(File::IQ3_S, 110, 256, rewrite::iq3_s),
      rewritten<TQ1_0>(File::TQ1_0, 54, 256, rewrite::tq1_0),
      rewritten<TQ2_0>(File::TQ2_0, 66, 256, rewrite::tq2_0),
      rewritten<NVFP4>(File::NVFP4, 36, 64, rewrite::nvfp4),
      rewritten<Q1_0>(File::Q1_0, 18, 128, rewrite::q1_0),
      rewritten<Q2_0>(File::Q2_0, 18, 64, rewrite::q2_0),
  }};
  // clang-format on
  return blocks;
}

}  // namespace kdispatch::detail
