#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>

namespace kdispatch {

/// Which two elements of a head form pair i of n.
enum class RopeStyle : std::uint8_t {
  HalfSplit,    ///< i and n + i, as in GPT-NeoX and Hugging Face's Llama
  Interleaved,  ///< 2i and 2i + 1, as in GPT-J
};

struct RopeOptions {
  RopeStyle style = RopeStyle::HalfSplit;
  /// Multiplies the pairs that turn, as YaRN does.
  float magnitude = 1;
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
