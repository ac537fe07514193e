// How weights are quantized, and the types of a GGUF file.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// The format that `quantize_weights` and `import_quantized_weights` make.
struct QuantizeOptions {
  int bits = 8;    ///< 8 or 4
  int block = 32;  ///< how many weights along k share a scale: 16, or a multiple of 32
  /// Under `quantize_activations`, A then has one scale for each block too, and may lose up to one
  /// of its 8 bits. That is faster with many rows. It needs 8 bits, and a block of at most 256.
  bool coarse_activations = false;
};

/// How `load_weights` checks the bytes.
struct LoadOptions {
  /// If false, only the headers are read, unless the weights must be copied. So weights which are
  /// never used need not be in memory. Damage to the weights themselves then gives wrong values,
  /// but no read outside the bytes.
  bool verify_checksum = true;
};

/// The types that `import_gguf_weights` takes. The numbers are GGUF's own, so cast a file's to it.
enum class GgufType : std::uint32_t {  // NOLINT(performance-enum-size): as wide as a file's field
  F32 = 0,                             ///< `float`
  F16 = 1,                             ///< `float16`
  Q4_0 = 2,                            ///< 4-bit codes, with a scale for each 32
  Q4_1 = 3,                            ///< 4-bit codes, with a scale and a minimum for each 32
  Q5_0 = 6,                            ///< 5-bit codes, with a scale for each 32
  Q5_1 = 7,                            ///< 5-bit codes, with a scale and a minimum for each 32
  Q8_0 = 8,                            ///< 8-bit codes, with a scale for each 32
  Q2_K = 10,                           ///< 2-bit codes, in super-blocks of 256
  Q3_K = 11,                           ///< 3-bit codes, in super-blocks of 256
  Q4_K = 12,                           ///< 4-bit codes, in super-blocks of 256
  Q5_K = 13,                           ///< 5-bit codes, in super-blocks of 256
  Q6_K = 14,                           ///< 6-bit codes, in super-blocks of 256
  IQ2_XXS = 16,                        ///< indices into a codebook, at 2.06 bits for each weight
  IQ2_XS = 17,                         ///< the same, at 2.31 bits
  IQ3_XXS = 18,                        ///< the same, at 3.06 bits
  IQ1_S = 19,                          ///< the same, at 1.56 bits
  IQ4_NL = 20,  ///< 4-bit indices into a fixed table, with a scale for each 32
  IQ3_S = 21,   ///< indices into a codebook, at 3.44 bits for each weight
  IQ2_S = 22,   ///< the same, at 2.56 bits
  IQ4_XS = 23,  ///< the indices of `IQ4_NL`, in super-blocks of 256
  IQ1_M = 29,   ///< indices into a codebook, at 1.75 bits for each weight
  BF16 = 30,    ///< `bfloat16`
  TQ1_0 = 34,   ///< -1, 0 or 1, five to a byte, with a scale for each 256
  TQ2_0 = 35,   ///< -1, 0 or 1, four to a byte, with a scale for each 256
  MXFP4 = 39,   ///< 4-bit floats, with a power of two for each 32
  NVFP4 = 40,   ///< 4-bit floats, with an 8-bit float for each 16
  Q1_0 = 41,    ///< -1 or 1, with a scale for each 128
  Q2_0 = 42,    ///< 2-bit codes, with a scale for each 64
};

/// A tensor's first two dimensions, in the order in which a file lists them.
struct GgufExtents {
  Index inputs = 0;   ///< k, the rows of B
  Index outputs = 0;  ///< n, the columns of B
};

namespace detail {

/// By number, with those that we lack. Some numbers are retired.
inline constexpr auto gguf_type_names = std::to_array<std::string_view>(
    {"F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
     "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
     "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
     "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
     "",        "",      "",       "MXFP4", "NVFP4", "Q1_0",   "Q2_0"});

}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, GgufType type) {
  const auto& names = detail::gguf_type_names;
  if (detail::is_named(type, names) && !detail::name_of(type, names).empty())
    return out << detail::name_of(type, names);
  return out << static_cast<std::uint32_t>(type);
}

}  // namespace kdispatch
