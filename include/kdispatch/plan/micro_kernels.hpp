// The table of micro-kernels.
//
// A micro-kernel keeps a tile of C, `mr` rows by `nr` columns, in registers, and adds `kr` terms to
// each sum in a step. The planner picks a row of this table, a printed plan names it, and the
// drivers prepare A as the row says. The code under detail/simd/ is instantiated from the same
// rows, so the two cannot disagree. Edges, and products of very few rows, take other shapes of the
// same kernel.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

/// The loop that a kernel is built from. Each has a file in detail/simd/matmul/.
enum class KernelKind : std::uint8_t {
  Float,        ///< the outer-product tile, on floats or doubles
  Sweep,        ///< holds rows of a row-major B while the rows of A pass
  Dot,          ///< dot products with the columns of a column-major B
  OrderedDot,   ///< dot products that add their terms one at a time, in the order of k
  Decoding,     ///< decodes narrow weights to floats in registers
  Expanding,    ///< decodes a block of quantized weights to floats in scratch, for many rows
  Integer,      ///< exact sums of 8-bit integers
  BlockScaled,  ///< integer sums of quantized weights and a rounded A, scaled once a block
  Q16,          ///< integer sums of floats that are rounded to 16 bits, for `Precision::Fast`
};

/// The instruction that multiplies and accumulates. Without VNNI, x86's integer instructions sum
/// only two products into a lane, and the one for bytes, `vpmaddubsw`, saturates at 16 bits. The
/// rows that use it keep the values of A or of B small enough to avoid that.
enum class Instruction : std::uint8_t {
  Fma,
  Bfloat16Dot,  ///< `vdpbf16ps` or `bfdot`
  ByteDot,      ///< four bytes to a lane: `vpdpbusd` or `sdot`
  ByteMatrix,   ///< two rows by two columns of eight bytes: `smmla`
  BytePairs,    ///< `vpmaddubsw`
  ShortPairs,   ///< `vpmaddwd`
  ShortDot,     ///< `vpdpwssd`
  Widening,     ///< plain multiplies, on scalar code and on NEON without `sdot`
};

/// How A is prepared.
enum class LhsForm : std::uint8_t {
  Floats,         ///< read in place, or copied or widened where it must be
  Bfloat16,       ///< as it is, or rounded from floats
  Bytes,          ///< 8-bit integers, which are offset to be signed if they are unsigned
  SevenBits,      ///< the same, if all of them are within 64 of 0
  Shorts,         ///< 8-bit integers, widened to 16 bits
  Rounded,        ///< floats rounded to 8 bits, with a scale for each block
  Digits,         ///< the same, as two rows that hold the low and the high digit of base 16
  Coarse,         ///< as `Rounded`, but scaled so that each pair of codes sums to within 128 of 0
  Q16,            ///< floats rounded to 16 bits, with a scale for each block
  Q16WithStarts,  ///< the same, and the terms that the fast inner product (FIP) starts from
};

/// `mr` is 0 on an instruction set that lacks the kernel. `nr` is the number of columns when each
/// sum has 32 bits, and `KernelChoice::nr` adjusts it for doubles.
struct KernelShape {
  int mr = 0;
  int nr = 0;
};

struct MicroKernel {
  std::string_view name;
  KernelKind kind;
  bool (*takes)(const Format& weights);
  LhsForm lhs;
  Instruction instruction;
  CpuFeatures needs;
  int kr;  ///< the terms that a step adds to each sum; for `Dot`, the vectors of terms
  std::array<KernelShape, isa_names.size()> shapes;

  constexpr KernelShape on(Isa isa) const { return shapes[static_cast<std::size_t>(isa)]; }
};

/// Of the rows that can run a product, the first is the fastest.
inline constexpr auto micro_kernels = [] {
  using enum KernelKind;
  using enum Instruction;
  using Lhs = LhsForm;
  constexpr CpuFeatures dot{.byte_dot = true};
  constexpr CpuFeatures i8mm{.byte_dot = true, .i8mm = true};
  constexpr CpuFeatures bf16{.bfloat16_dot = true};
  constexpr auto reals = [](const Format& b) { return b.code == CodeKind::Real; };
  constexpr auto floats = [](const Format& b) {
    return b.bits >= 16 && b.scale == ScaleKind::None;
  };
  constexpr auto halves = [](const Format& b) {
    return b.bits == 16 && b.scale == ScaleKind::None;
  };
  constexpr auto bfloats = [](const Format& b) { return b.code == CodeKind::Bfloat16; };
  constexpr auto int8 = [](const Format& b) { return b.bits == 8 && b.scale == ScaleKind::None; };
  constexpr auto scaled = [](const Format& b) { return b.bits <= 8 && b.scale != ScaleKind::None; };
  constexpr auto q16 = [](const Format& b) { return b.scale == ScaleKind::Norm; };
  // `QuantizedWeights` choose a block size for each matrix, and GGUF's formats fix theirs. A format
  // is wide if its decoded codes need all 8 bits of a byte, and thin if they need fewer.
  constexpr auto chosen = [](const Format& b) { return b.scale == ScaleKind::Chosen; };
  constexpr auto fixed = [](const Format& b) { return b.blocks.size > 0; };
  constexpr auto chosen_wide = [](const Format& b) {
    return b.scale == ScaleKind::Chosen && fills_bytes(b);
  };
  constexpr auto chosen_thin = [](const Format& b) {
    return b.scale == ScaleKind::Chosen && !fills_bytes(b);
  };
  constexpr auto fixed_wide = [](const Format& b) { return b.blocks.size > 0 && fills_bytes(b); };
  constexpr auto fixed_thin = [](const Format& b) { return b.blocks.size > 0 && !fills_bytes(b); };
  // clang-format off
  return std::to_array<MicroKernel>({
    // name         kind         weights      A               instruction  needs kr   scalar   SSE4     AVX2     AVX-512  NEON
    {"fma",         Float,       reals,       Lhs::Floats,    Fma,         {},   1, {{{6, 2},  {6, 8},  {6, 16}, {6, 64}, {6, 16}}}},
    {"sweep",       Sweep,       floats,      Lhs::Floats,    Fma,         {},   6, {{{1, 2},  {1, 8},  {1, 16}, {1, 64}, {1, 16}}}},
    {"dot",         Dot,         floats,      Lhs::Floats,    Fma,         {},   1, {{{1, 4},  {1, 4},  {4, 3},  {4, 6},  {4, 6}}}},
    {"ordered_dot", OrderedDot,  reals,       Lhs::Floats,    Fma,         {},   1, {{{1, 2},  {1, 8},  {4, 16}, {4, 32}, {4, 8}}}},

    {"bfdot",       Decoding,    bfloats,     Lhs::Bfloat16,  Bfloat16Dot, bf16, 2, {{{},      {},      {},      {6, 64}, {6, 16}}}},
    {"fma",         Decoding,    halves,      Lhs::Floats,    Fma,         {},   1, {{{2, 2},  {2, 8},  {6, 16}, {6, 64}, {6, 16}}}},
    {"fma",         Decoding,    chosen,      Lhs::Floats,    Fma,         {},   1, {{{2, 2},  {2, 8},  {5, 16}, {6, 64}, {6, 16}}}},
    {"expanded",    Expanding,   scaled,      Lhs::Floats,    Fma,         {},   1, {{{2, 2},  {2, 8},  {6, 16}, {6, 64}, {6, 16}}}},

    {"i8mm",        Integer,     int8,        Lhs::Bytes,     ByteMatrix,  i8mm, 8, {{{},      {},      {},      {},      {6, 16}}}},
    {"sdot",        Integer,     int8,        Lhs::Bytes,     ByteDot,     dot,  4, {{{},      {},      {},      {},      {6, 16}}}},
    {"vnni",        Integer,     int8,        Lhs::Bytes,     ByteDot,     dot,  4, {{{},      {},      {5, 16}, {6, 64}, {}}}},
    {"seven_bits",  Integer,     int8,        Lhs::SevenBits, BytePairs,   {},   4, {{{},      {2, 8},  {5, 16}, {6, 64}, {}}}},
    {"shorts",      Integer,     int8,        Lhs::Shorts,    ShortPairs,  {},   2, {{{},      {2, 8},  {5, 16}, {6, 64}, {}}}},
    {"widening",    Integer,     int8,        Lhs::Bytes,     Widening,    {},   4, {{{2, 2},  {},      {},      {},      {6, 16}}}},

    {"i8mm",        BlockScaled, chosen,      Lhs::Rounded,   ByteMatrix,  i8mm, 8, {{{},      {},      {},      {},      {6, 16}}}},
    {"sdot",        BlockScaled, chosen,      Lhs::Rounded,   ByteDot,     dot,  4, {{{},      {},      {},      {},      {6, 16}}}},
    {"vnni",        BlockScaled, chosen,      Lhs::Rounded,   ByteDot,     dot,  4, {{{},      {},      {5, 16}, {6, 64}, {}}}},
    {"coarse",      BlockScaled, chosen_wide, Lhs::Coarse,    BytePairs,   {},   4, {{{},      {2, 16}, {5, 16}, {6, 64}, {}}}},
    {"digits",      BlockScaled, chosen_wide, Lhs::Digits,    BytePairs,   {},   4, {{{},      {1, 16}, {2, 16}, {6, 32}, {}}}},
    {"pairs",       BlockScaled, chosen_thin, Lhs::Rounded,   BytePairs,   {},   4, {{{},      {2, 16}, {5, 16}, {6, 64}, {}}}},
    {"widening",    BlockScaled, chosen,      Lhs::Rounded,   Widening,    {},   4, {{{1, 16}, {},      {},      {},      {6, 16}}}},

    {"i8mm",        BlockScaled, fixed,       Lhs::Rounded,   ByteMatrix,  i8mm, 8, {{{},      {},      {},      {},      {4, 16}}}},
    {"sdot",        BlockScaled, fixed,       Lhs::Rounded,   ByteDot,     dot,  4, {{{},      {},      {},      {},      {4, 16}}}},
    {"vnni",        BlockScaled, fixed,       Lhs::Rounded,   ByteDot,     dot,  4, {{{},      {},      {4, 16}, {6, 32}, {}}}},
    {"digits",      BlockScaled, fixed_wide,  Lhs::Digits,    BytePairs,   {},   4, {{{},      {2, 8},  {2, 16}, {3, 32}, {}}}},
    {"pairs",       BlockScaled, fixed_thin,  Lhs::Rounded,   BytePairs,   {},   4, {{{},      {4, 8},  {6, 16}, {6, 32}, {}}}},
    {"widening",    BlockScaled, fixed,       Lhs::Rounded,   Widening,    {},   4, {{{1, 2},  {},      {},      {},      {4, 16}}}},

    {"vnni_fip",    Q16,         q16,         Lhs::Q16WithStarts, ShortDot,   dot, 4, {{{},      {},      {4, 16}, {5, 64}, {}}}},
    {"vnni",        Q16,         q16,         Lhs::Q16,           ShortDot,   dot, 4, {{{},      {},      {5, 16}, {6, 64}, {}}}},
    {"fip",         Q16,         q16,         Lhs::Q16WithStarts, ShortPairs, {},  4, {{{},      {},      {4, 16}, {5, 64}, {}}}},
    {"pairs",       Q16,         q16,         Lhs::Q16,           ShortPairs, {},  4, {{{},      {2, 16}, {},      {},      {}}}},
    {"widening",    Q16,         q16,         Lhs::Q16,           Widening,   {},  4, {{{2, 2},  {},      {},      {},      {6, 8}}}},
  });
  // clang-format on
}();

/// The bytes of an element of A, once it is prepared.
constexpr Index element_bytes(LhsForm form) {
  return form == LhsForm::Floats ? 4 : form == LhsForm::Bfloat16 || form == LhsForm::Shorts ? 2 : 1;
}

/// Returns how many prepared rows each row of A becomes, which is one for each digit.
constexpr int digits_of(LhsForm form) { return form == LhsForm::Digits ? 2 : 1; }

/// A row of the table, on one instruction set, for one type of weights.
struct KernelChoice {
  std::uint8_t row = 0;
  Isa isa = Isa::Scalar;
  ElementType type = ElementType::F32;

  constexpr const MicroKernel* operator->() const { return &micro_kernels[row]; }
  constexpr int mr() const { return micro_kernels[row].on(isa).mr; }
  /// A vector holds half as many doubles as floats, so their tile has half the columns. `Dot` keeps
  /// all of its columns, since its lanes run along k.
  constexpr int nr() const {
    const bool halved =
        type == ElementType::F64 && isa != Isa::Scalar && (*this)->kind != KernelKind::Dot;
    return micro_kernels[row].on(isa).nr / (halved ? 2 : 1);
  }
};

/// Such as `q4_k_vnni_avx512_6x32`.
inline std::ostream& operator<<(std::ostream& out, KernelChoice kernel) {
  return out << kernel.type << '_' << kernel->name << '_' << kernel.isa << '_' << kernel.mr() << 'x'
             << kernel.nr();
}

/// Returns the first row of that kind that can run. `Bfloat16`, `SevenBits` and `Coarse` either
/// lose precision or suit only some values of A, and `Q16WithStarts` suits only some CPUs. So a row
/// that prepares A in one of these forms is picked only if the caller passes that form as
/// `permitted`.
constexpr KernelChoice find_kernel(KernelKind kind, ElementType type, Isa isa, CpuFeatures has,
                                   LhsForm permitted = LhsForm::Floats) {
  for (std::size_t row = 0; row < micro_kernels.size(); ++row) {
    const MicroKernel& kernel = micro_kernels[row];
    if (kernel.kind != kind || kernel.on(isa).mr == 0) continue;
    const bool special = kernel.lhs == LhsForm::Bfloat16 || kernel.lhs == LhsForm::SevenBits ||
                         kernel.lhs == LhsForm::Coarse || kernel.lhs == LhsForm::Q16WithStarts;
    if (has.include(kernel.needs) && (!special || kernel.lhs == permitted) &&
        kernel.takes(format_of(type)))
      return {static_cast<std::uint8_t>(row), isa, type};
  }
  fail("plan: there is no kernel for ", type, " on ", isa);
}

/// The kernel for 8-bit integers, whose tile convolution and attention use too.
constexpr KernelChoice integer_kernel(Isa isa, CpuFeatures has = {}) {
  return find_kernel(KernelKind::Integer, ElementType::I8, isa, has);
}

}  // namespace kdispatch::detail
