#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <ostream>
#include <string_view>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// What the dispatch policy tells apart. `user_op_kind` makes further values.
enum class OpKind : std::uint8_t {
  Matmul,            ///< `matmul`
  Sdpa,              ///< `sdpa`
  Softmax,           ///< `softmax`
  LayerNorm,         ///< `layer_norm`
  RmsNorm,           ///< `rms_norm`
  Activate,          ///< `activate`
  Add,               ///< `add`
  Multiply,          ///< `multiply`
  Rope,              ///< `rope`
  AttentionBlock,    ///< `attention_block`
  Conv2d,            ///< `conv2d`
  MaxPool,           ///< `max_pool2d`
  AveragePool,       ///< `average_pool2d`
  Convert,           ///< `convert`
  GatedMlp,          ///< `gated_mlp` and `ungated_mlp`
  MixtureOfExperts,  ///< `mixture_of_experts`
  TopK,              ///< `top_k`
  Copy,              ///< `copy`
  QuantizeRows,      ///< `quantize_rows`
  AppendToCache,     ///< `append_to_cache`
  MergeAttention,    ///< `merge_attention`
  ConvTranspose2d,   ///< `conv_transpose2d`
  GroupNorm,         ///< `group_norm`
  Resize2d,          ///< `resize2d`
  Subtract,          ///< `subtract`
  Divide,            ///< `divide`
  L2Norm,            ///< `l2_norm`
  Reduce,            ///< `reduce_sum`, `reduce_mean` and `reduce_max`
  GatherRows,        ///< `gather_rows`
  LinearAttention,   ///< `linear_attention`
  CausalConv1d,      ///< `causal_conv1d`
};

namespace detail {

inline constexpr auto op_kind_names = std::to_array<std::string_view>({"matmul",
                                                                       "sdpa",
                                                                       "softmax",
                                                                       "layer_norm",
                                                                       "rms_norm",
                                                                       "activate",
                                                                       "add",
                                                                       "multiply",
                                                                       "rope",
                                                                       "attention_block",
                                                                       "conv2d",
                                                                       "max_pool",
                                                                       "average_pool",
                                                                       "convert",
                                                                       "gated_mlp",
                                                                       "mixture_of_experts",
                                                                       "top_k",
                                                                       "copy",
                                                                       "quantize_rows",
                                                                       "append_to_cache",
                                                                       "merge_attention",
                                                                       "conv_transpose2d",
                                                                       "group_norm",
                                                                       "resize2d",
                                                                       "subtract",
                                                                       "divide",
                                                                       "l2_norm",
                                                                       "reduce",
                                                                       "gather_rows",
                                                                       "linear_attention",
                                                                       "causal_conv1d"});
inline constexpr int first_user_kind = 32;
inline constexpr int op_kind_limit = 64;
static_assert(op_kind_names.size() <= first_user_kind);

}  // namespace detail

/// The kind of a user's own op; `number` is 0 to 31.
constexpr OpKind user_op_kind(int number) {
  if (number < 0 || number >= detail::op_kind_limit - detail::first_user_kind) {
    detail::fail("user_op_kind: number is ", number, ", expected 0 to 31");
  }
  return static_cast<OpKind>(detail::first_user_kind + number);
}

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, OpKind kind) {
  const int number = static_cast<int>(kind) - detail::first_user_kind;
  if (number >= 0) return out << "user_op_" << number;
  return out << detail::name_of(kind, detail::op_kind_names);
}

/// A set of op kinds that can be part of a template argument.
struct OpKindSet {
  /// The empty set.
  constexpr OpKindSet() = default;
  /// The set of the listed kinds.
  constexpr OpKindSet(std::initializer_list<OpKind> kinds) {
    for (const OpKind kind : kinds) insert(kind);
  }

  /// Adds `kind` to the set.
  constexpr void insert(OpKind kind) { bits |= bit(kind); }
  /// True if the set holds `kind`.
  constexpr bool contains(OpKind kind) const { return (bits & bit(kind)) != 0; }
  /// True if the set holds no kind.
  constexpr bool empty() const { return bits == 0; }

  /// True if all fields are equal.
  friend constexpr bool operator==(const OpKindSet&, const OpKindSet&) = default;

  /// One bit for each kind. It is public only because a template argument's members must be.
  std::uint64_t bits = 0;

 private:
  static constexpr std::uint64_t bit(OpKind kind) {
    const int number = static_cast<int>(kind);
    if (number >= detail::op_kind_limit) detail::fail("OpKindSet: ", number, " is not an OpKind");
    return std::uint64_t{1} << number;
  }
};

/// Prints the names of the kinds, in braces.
inline std::ostream& operator<<(std::ostream& out, const OpKindSet& kinds) {
  out << '{';
  const char* separator = "";
  for (int number = 0; number < detail::op_kind_limit; ++number) {
    if (!kinds.contains(static_cast<OpKind>(number))) continue;
    out << separator << static_cast<OpKind>(number);
    separator = ",";
  }
  return out << '}';
}

}  // namespace kdispatch
