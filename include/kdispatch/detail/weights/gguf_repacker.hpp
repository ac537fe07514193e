// Moves the blocks of 16 rows of a GGUF tensor into a panel. A word of a file's block holds bits of
// four neighbouring codes, as ours do, so the same shifts and masks serve all columns at once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kdispatch/detail/weights/block_writer.hpp"
#include "kdispatch/detail/weights/columns.hpp"
#include "kdispatch/detail/weights/gguf_blocks.hpp"

namespace kdispatch::detail {

class GgufRepacker {
 public:
  explicit GgufRepacker(const GgufBlock& block)
      : block_(block),
        format_(format_of(block.type)),
        header_(format_),
        steps_(format_.blocks.size / 4) {
    const int common = std::gcd(format_.bits, 8);
    for (int step = 0; step < steps_; ++step) {
      Step& moves = moves_[step];
      moves.low = place_in(block.low, step);
      if (block.high.bits > 0) moves.high = place_in(block.high, step);
      moves.fields = fields_of_step(format_.bits, step % (8 / common));
      for (BitField& field : moves.fields)
        field.word += step / (8 / common) * format_.bits / common;
    }
  }

  /// `from` has a file's block for each column, of which the `part`-th of our blocks is written.
  /// Returns the first column with a scale that is not finite, or `lowp_width` if there is none.
  Index repack(PerColumn<const std::byte*> from, Index part, std::byte* to) const {
    PerColumn<PlainBlock> rewritten;
    Index unsound = lowp_width;
    for (Index col = 0; col < lowp_width; ++col) {
      if (block_.rewrite != nullptr) {
        block_.rewrite(reinterpret_cast<const std::uint8_t*>(from[col]), part, rewritten[col]);
        from[col] = reinterpret_cast<const std::byte*>(&rewritten[col]);
      }
      if (!is_finite(from[col])) unsound = std::min(unsound, col);
      move_header(from[col], col, to);
    }
    move_codes(from, to + header_.bytes);
    return unsound;
  }

 private:
  using Words = PerColumn<std::uint32_t>;
  static constexpr int most_words = 64;  ///< of a column's block

  struct Place {
    int word = 0;
    int shift = 0;
  };
  struct Step {
    Place low;
    Place high;
    std::array<BitField, 3> fields;
  };

  static Place place_in(BitPlane plane, int step) {
    const int byte = plane.byte_of(4 * step);
    return {byte / 4, byte % 4 * 8 + plane.shift_of(4 * step)};
  }

  bool is_finite(const std::byte* block) const {
    const std::byte* const scale = block + block_.scale_at;
    if (format_.scale == ScaleKind::PowerOfTwo) return *scale != std::byte{0xFF};
    const auto finite = [](const std::byte* half) {
      return (read_unaligned<std::uint16_t>(half) & 0x7C00) != 0x7C00;
    };
    return finite(scale) && (!format_.blocks.has_minimums || finite(scale + 2));
  }

  void move_header(const std::byte* from, Index col, std::byte* to) const {
    const std::byte* const scale = from + block_.scale_at;
    if (format_.scale == ScaleKind::PowerOfTwo) {
      to[col] = *scale;
    } else {
      std::memcpy(to + 2 * col, scale, 2);
    }
    if (format_.blocks.has_minimums) {
      std::byte* const second = to + header_.minimum_scales + 2 * col;
      std::memcpy(second, scale + 2, 2);
      // A file adds the minimum of a block of one run, and takes off all others.
      if (!format_.blocks.has_factors()) second[1] ^= std::byte{0x80};
    }
    if (block_.factors != nullptr) {
      block_.factors(reinterpret_cast<const std::uint8_t*>(from),
                     reinterpret_cast<std::uint8_t*>(to + header_.factors + col));
    }
  }

  void transpose(const PerColumn<const std::byte*>& from, BitPlane plane, Words* to) const {
    const int words = steps_ * plane.bits / 8;
    for (Index col = 0; col < lowp_width; ++col) {
      for (Index word = 0; word < words; ++word)
        to[word][col] = read_unaligned<std::uint32_t>(from[col] + plane.at + 4 * word);
    }
  }

  static Words bits_at(const Words* words, Place place, BitPlane plane) {
    const std::uint32_t mask = plane.stripe == 1 ? 15 : BitField{.count = plane.bits}.mask();
    Words bits = words[place.word];
    for (std::uint32_t& word : bits) word = word >> place.shift & mask;
    if (plane.stripe == 1) {  // four neighbouring bits go to a byte each
      for (std::uint32_t& word : bits)
        word = (word | word << 7U | word << 14U | word << 21U) & 0x01010101U;
    }
    return bits;
  }

  void move_codes(const PerColumn<const std::byte*>& from, std::byte* to) const {
    const int words = steps_ * format_.bits / 8;
    // A file's bytes are signed.
    const std::uint32_t flip = format_.bits == 8 ? 0x80808080U : 0;
    std::array<Words, most_words> planes;
    std::array<Words, most_words> groups;
    Words* const high = planes.data() + steps_ * block_.low.bits / 8;
    transpose(from, block_.low, planes.data());
    transpose(from, block_.high, high);
    std::fill_n(groups.data(), words, Words{});
    for (int step = 0; step < steps_; ++step) {
      const Step& moves = moves_[step];
      Words codes = bits_at(planes.data(), moves.low, block_.low);
      if (block_.high.bits > 0) {
        const Words top = bits_at(high, moves.high, block_.high);
        for (Index col = 0; col < lowp_width; ++col) codes[col] |= top[col] << block_.low.bits;
      }
      for (const BitField field : moves.fields) {
        if (field.count == 0) break;
        const std::uint32_t mask = field.mask();
        for (Index col = 0; col < lowp_width; ++col)
          groups[field.word][col] |= ((codes[col] ^ flip) & mask) << (field.from - field.to);
      }
    }
    std::memcpy(to, groups.data(), words * sizeof(Words));
  }

  GgufBlock block_;
  Format format_;
  GgufHeader header_;
  int steps_;
  std::array<Step, super_block / 4> moves_{};
};

}  // namespace kdispatch::detail
