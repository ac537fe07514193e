// XXH64 with a seed of 0, so that other tools can check saved weights with a stock library.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace kdispatch::detail {

/// `size` must be a positive multiple of 32, so XXH64's steps for a shorter tail are left out.
inline std::uint64_t checksum_of(const std::byte* bytes, std::size_t size) {
  using Word = std::uint64_t;
  constexpr Word prime1 = 0x9E3779B185EBCA87;
  constexpr Word prime2 = 0xC2B2AE3D27D4EB4F;
  constexpr Word prime3 = 0x165667B19E3779F9;
  constexpr Word prime4 = 0x85EBCA77C2B2AE63;
  const auto mixed = [](Word lane, Word word) {
    return std::rotl(lane + word * prime2, 31) * prime1;
  };

  std::array<Word, 4> lanes{prime1 + prime2, prime2, 0, 0 - prime1};
  for (std::size_t at = 0; at < size; at += sizeof(lanes)) {
    std::array<Word, 4> words;
    std::memcpy(words.data(), bytes + at, sizeof(words));
    lanes = {mixed(lanes[0], words[0]), mixed(lanes[1], words[1]), mixed(lanes[2], words[2]),
             mixed(lanes[3], words[3])};
  }

  Word hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) + std::rotl(lanes[2], 12) +
              std::rotl(lanes[3], 18);
  for (const Word lane : lanes) hash = (hash ^ mixed(0, lane)) * prime1 + prime4;
  hash += size;
  hash = (hash ^ (hash >> 33)) * prime2;
  hash = (hash ^ (hash >> 29)) * prime3;
  return hash ^ (hash >> 32);
}

}  // namespace kdispatch::detail
