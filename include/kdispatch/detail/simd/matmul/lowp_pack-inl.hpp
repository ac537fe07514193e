// Packs 16-bit floats and int8 into the layout of packed_layout.hpp, in which each 32-bit word
// holds the next two or four elements of one column. A row-major B is interleaved, and a
// column-major one transposed.
#ifndef KDISPATCH_LOWP_PACK_INL
#define KDISPATCH_LOWP_PACK_INL

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class B>
class Encoding {
 public:
  static constexpr Index group_depth = 4 / sizeof(B);

  HWY_INLINE Encoding(Matrix<const B> b, const PackedLayout& layout, std::byte* panels)
      : b_(b),
        k_(layout.k),
        n_(layout.n),
        first_(panels + layout.header_bytes()),
        panel_bytes_(layout.panel_bytes()) {}

  /// Any strides, and the padding.
  HWY_INLINE void by_elements(Range ks, Range cols) const {
    for (Index col = cols.begin; col < cols.end; ++col) {
      for (Index k = ks.begin; k < ks.end; ++k) {
        const auto bits =
            static_cast<Bits>((k < k_ && col < n_ ? std::bit_cast<Bits>(b_(k, col)) : 0) ^ flip);
        const Index place = rows_apart ? k % group_depth * lowp_width + col % lowp_width
                                       : col % lowp_width * group_depth + k % group_depth;
        std::memcpy(group(k, col) + place, &bits, sizeof(bits));
      }
    }
  }

  /// Reads a group's rows from end to end, and asks for the next group's on the way.
  HWY_INLINE void by_rows(Index depth, Index cols) const {
    const TagOfAtMost<Bits, lowp_width> d;
    constexpr Index count = lanes_in<decltype(d)>;
    for (Index k = 0; k < depth; k += group_depth) {
      for (Index col = 0; col < cols; col += count) {
        const auto row = [&](Index i) KDISPATCH_LAMBDA {
          const auto* from = reinterpret_cast<const Bits*>(b_.data + (k + i) * b_.row + col);
          if (col % (cache_line / sizeof(B)) == 0) __builtin_prefetch(from + rows_ahead * b_.row);
          return hn::Xor(hn::LoadU(d, from), hn::Set(d, flip));
        };
        Bits* const to = group(k, col) + col % lowp_width * (rows_apart ? 1 : group_depth);
        if constexpr (rows_apart) {
          hn::StoreU(row(0), d, to);
          hn::StoreU(row(1), d, to + lowp_width);
        } else if constexpr (group_depth == 2) {
          hn::StoreInterleaved2(row(0), row(1), d, to);
        } else {
          hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, to);
        }
      }
    }
  }

  /// A column's words are there already, and need only be transposed.
  template <class Word = std::uint32_t>
  HWY_INLINE void by_columns(Index depth, Index cols) const {
    constexpr Index side = block_lanes<Word>;
    for (Index col = 0; col < cols; col += lanes<Word>) {
      const Columns columns{&b_(0, col), b_.col};
      for (Index k = 0; k < depth; k += side * group_depth) {
        if (k % (cache_line / sizeof(B)) == 0) {
          for (Index i = 0; i < lanes<Word>; ++i)
            __builtin_prefetch(b_.data + k + (col + lanes<Word> + i) * b_.col, 0, 2);
        }
        Square<Word> square;
        KDISPATCH_UNROLL
        for (Index i = 0; i < side; ++i)
          square[i] = cast_to<Word>(load_blocks(Tag<Bits>(), columns, i * group_depth, k));
        square = transposed_blocks<Word>(square);
        KDISPATCH_UNROLL
        for (Index i = 0; i < side; ++i)
          store_words(square[i], group(k + i * group_depth, col), col % lowp_width);
      }
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(B) == 1, std::uint8_t, std::uint16_t>;
  static constexpr Bits flip = sizeof(B) == 1 ? 0x80 : 0;
  static constexpr bool rows_apart = std::is_same_v<B, float16>;
  static constexpr Index rows_ahead = 8;

  /// Gives `load_blocks` the column of B for each lane. A column need not be aligned to 32 bits, so
  /// it is loaded in lanes of one element, and `group_depth` such lanes make a column's word.
  struct Columns {
    const B* first;
    Index stride;

    HWY_INLINE const Bits* operator[](Index lane) const {
      return reinterpret_cast<const Bits*>(first + lane / group_depth * stride);
    }
  };

  HWY_INLINE Bits* group(std::size_t k, std::size_t col) const {
    return reinterpret_cast<Bits*>(first_ + col / lowp_width * panel_bytes_ +
                                   k / group_depth * group_bytes);
  }

  template <class V>
  static HWY_INLINE void store_words(V words, Bits* to, Index col) {
    const hn::DFromV<V> d;
    if constexpr (rows_apart) {
      const HalfBits<decltype(d)> halves;
      hn::StoreU(hn::DemoteTo(halves, cast_to<std::int32_t>(hn::And(words, hn::Set(d, 0xFFFF)))),
                 halves, to + col);
      hn::StoreU(hn::DemoteTo(halves, cast_to<std::int32_t>(hn::ShiftRight<16>(words))), halves,
                 to + lowp_width + col);
    } else {
      hn::StoreU(hn::Xor(words, hn::Set(d, 0x01010101U * flip)), d,
                 reinterpret_cast<std::uint32_t*>(to) + col);
    }
  }

  Matrix<const B> b_;
  Index k_;
  Index n_;
  std::byte* first_;
  Index panel_bytes_;
};

template <class B>
void encode(AnyMatrix b, const PackedLayout& layout, std::byte* panels) {
  const Encoding<B> encoding(b.as<B>(), layout, panels);
  Index depth = 0;
  const Index cols = round_down(layout.n, lowp_width);
  if constexpr (target_isa != Isa::Scalar) {
    if (b.col == 1) {
      depth = round_down(layout.k, Encoding<B>::group_depth);
      encoding.by_rows(depth, cols);
    } else if (b.row == 1) {
      depth = round_down(layout.k, block_lanes<float> * Encoding<B>::group_depth);
      encoding.by_columns(depth, cols);
    }
  }
  encoding.by_elements({depth, layout.padded_k()}, {0, cols});
  encoding.by_elements({0, layout.padded_k()}, {cols, round_up(layout.n, lowp_width)});
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
