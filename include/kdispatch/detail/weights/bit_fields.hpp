// Reads numbers out of stored bytes, where they have any alignment or share a byte.
#pragma once

#include <cstdint>
#include <cstring>

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// Element `index` of an array of `T`.
template <class T, class Byte>
T read_unaligned(const Byte* array, Index index = 0) {
  T value;
  std::memcpy(&value, array + index * Index{sizeof(T)}, sizeof(T));
  return value;
}

/// Some bits of each of a block's numbers, from byte `at` on. They lie in stripes of `stripe`
/// bytes: the next so many numbers take the lowest bits of each byte, those after them the next
/// bits, and so on until the stripe is full.
struct BitPlane {
  int at = 0;
  int bits = 0;
  int stripe = 1;

  constexpr int byte_of(int index) const {
    return index / (stripe * 8 / bits) * stripe + index % stripe;
  }
  constexpr int shift_of(int index) const { return index / stripe % (8 / bits) * bits; }
  constexpr int read(const std::uint8_t* block, int index) const {
    return block[at + byte_of(index)] >> shift_of(index) & ((1 << bits) - 1);
  }
};

}  // namespace kdispatch::detail
