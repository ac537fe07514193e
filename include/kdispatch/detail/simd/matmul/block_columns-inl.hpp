// The two places from which the block-scaled tile (block_tile-inl.hpp) reads a vector of columns.
//
// `PackedColumns` decodes the weights in registers, where they lie. `UnpackedColumns` is a copy of
// one super-block with a byte for each weight, which stays in L1 while many rows of A pass over it.
// Only the first knows the format, so formats with the same `Scheme` share the tiles on the second.
#ifndef KDISPATCH_BLOCK_COLUMNS_INL
#define KDISPATCH_BLOCK_COLUMNS_INL

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// All that the tile needs to know of a format and of a row of the table of micro-kernels.
struct Scheme {
  int block;  ///< 0 if each matrix chooses its own; a run is then a multiple of 16
  int run;
  bool has_minimums;
  bool biased;  ///< true if the codes hold a bias, which the start of each pass's sum cancels
  Instruction instruction;
  LhsForm lhs;
  int pass;  ///< the codes that are summed at once, if the format fixes its blocks

  constexpr bool has_factors() const { return block > run; }
  /// The depth that the tile's loop takes in one unrolled turn.
  constexpr int sub_block() const { return block >= longest_run ? longest_run : shortest_run; }
  /// True if a pass is summed in 16 bits, and widened only at its end.
  constexpr bool sums_in_16_bits() const {
    return instruction == Instruction::BytePairs && lhs != LhsForm::Coarse;
  }
  /// i8mm needs two rows.
  constexpr Scheme for_one_row() const {
    Scheme one = *this;
    if (instruction == Instruction::ByteMatrix) one.instruction = Instruction::ByteDot;
    return one;
  }
};

/// The bias of the bytes that the kernels multiply. Arm's are signed.
constexpr int byte_bias(const Format& format) {
  return target_isa == Isa::Neon && code_bias(format) == 128 ? 0 : code_bias(format);
}

/// What turns a word of codes from one of these biases to the other.
constexpr std::int32_t bias_flip(const Format& format) {
  return std::bit_cast<std::int32_t>(code_bias(format) != byte_bias(format) ? 0x80808080U : 0U);
}

constexpr Scheme scheme_of(ElementType type, Instruction instruction = Instruction::ByteDot,
                           LhsForm lhs = LhsForm::Rounded) {
  const Format& format = format_of(type);
  const BlockShape blocks = format.blocks;
  // Each half of a lane sums half of a pass's products in 16 bits.
  const int largest_product = largest_value(format) * (lhs == LhsForm::Digits ? 8 : 127);
  int pass = blocks.run;
  while (instruction == Instruction::BytePairs && pass / 2 * largest_product > 32767) pass /= 2;
  return {blocks.size, blocks.run, blocks.has_minimums, byte_bias(format) != 0, instruction,
          lhs,         pass};
}

/// The shuffle that repeats the low half of each word.
alignas(64) inline constexpr auto low_half_picks = [] {
  std::array<std::uint8_t, 64> picks{};
  for (unsigned i = 0; i < picks.size(); ++i) picks[i] = (i & 12U) + (i & 1U);
  return picks;
}();

template <ElementType Type, Scheme S>
struct PackedColumns {
  using V = Vec<std::int32_t>;
  static constexpr Format format = format_of(Type);
  static constexpr GgufHeader header{format};
  static constexpr Index sub_block_bytes = format.bits * group_bytes * S.sub_block() / 32;
  static constexpr Index block_bytes = header.bytes + S.block / S.sub_block() * sub_block_bytes;

  /// Four weights of each column, a byte for each. `place` is the number of a sub-block, or where
  /// blocks are chosen, the distance in bytes to its codes.
  template <int Step>
  HWY_INLINE V codes(Index place) const {
    const V bytes =
        gathered<Step, 0>(S.block == 0 ? data + place
                                       : block(place) + header.bytes +
                                             (S.has_factors() ? place * sub_block_bytes : 0));
    if constexpr (has_table(format.code)) return looked_up(bytes);
    return hn::Xor(bytes, splat(bias_flip(format)));
  }

  /// Two steps, as i8mm takes them.
  template <int Step>
  HWY_INLINE Registers<V, 2> squares(Index place) const {
    return interleaved(codes<Step>(place), codes<Step + 1>(place));
  }

  /// Where the tile sums in 16 bits, the factor is in both halves of a lane.
  HWY_INLINE V factor(Index run) const {
    V factors = small<std::int8_t>(data + header.factors + run * lowp_width);
    if constexpr (format.blocks.shares_bytes) factors = hn::And(factors, splat(15));
    if constexpr (S.sums_in_16_bits()) {
      const auto* picks = reinterpret_cast<const std::byte*>(low_half_picks.data());
      factors = hn::TableLookupBytes(factors, load_words<std::int32_t>(picks, 0));
    }
    return factors;
  }

  /// What is added to each weight of a run. It is exact.
  HWY_INLINE Vec<float> offset(Index run) const {
    const Vec<float> scale = hn::Neg(halves(block(run) + header.minimum_scales));
    if constexpr (!S.has_factors()) return scale;
    const V bytes = small<std::uint8_t>(data + header.minimums + run * lowp_width);
    const V minimums = format.blocks.shares_bytes ? hn::ShiftRight<4>(bytes) : bytes;
    return hn::Mul(hn::ConvertTo(Tag<float>(), minimums), scale);
  }

  HWY_INLINE Vec<float> scale(Index sub_block) const {
    if constexpr (format.scale == ScaleKind::PowerOfTwo) {  // the two least powers are denormal
      const V power = small<std::uint8_t>(block(sub_block));
      return cast_to<float>(hn::Max(hn::ShiftLeft<23>(hn::Sub(power, splat(1))),
                                    hn::ShiftLeft<21>(hn::Add(power, splat(1)))));
    } else {
      return halves(block(sub_block));
    }
  }

  const std::byte* data;  ///< of a super-block, or where blocks are chosen, of the panel
  Index col;              ///< in the panel

 private:
  HWY_INLINE const std::byte* block(Index sub_block) const {
    return data + (S.has_factors() ? 0 : sub_block * block_bytes);
  }

  template <int Step, int Field>
  HWY_INLINE V gathered(const std::byte* groups) const {
    constexpr int common = std::gcd(format.bits, 8);
    constexpr auto fields = fields_of_step(format.bits, Step % (8 / common));
    constexpr BitField field = fields[Field];
    constexpr int word = Step / (8 / common) * (format.bits / common) + field.word;
    const V words = load_words<std::int32_t>(groups + word * group_bytes, col);
    const V bits = hn::And(hn::ShiftRight<field.from - field.to>(words),
                           splat(static_cast<std::int32_t>(field.mask())));
    if constexpr (field.to + field.count < format.bits) {
      return hn::Or(bits, gathered<Step, Field + 1>(groups));
    } else {
      return bits;
    }
  }

  alignas(64) static constexpr auto table = [] {
    std::array<std::uint8_t, 64> bytes{};
    for (unsigned i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<std::uint8_t>(table_of(format.code)[i % 16] + byte_bias(format));
    return bytes;
  }();

  template <class Indices>
  static HWY_INLINE Indices looked_up(Indices indices) {
    if constexpr (target_isa == Isa::Scalar) {
      std::uint32_t bytes = 0;
      for (int bit = 0; bit < 32; bit += 8)
        bytes |= std::uint32_t{table[hn::GetLane(indices) >> bit & 15]} << bit;
      return splat(static_cast<std::int32_t>(bytes));
    } else {
      const auto* bytes = reinterpret_cast<const std::byte*>(table.data());
      return hn::TableLookupBytes(load_words<std::int32_t>(bytes, 0), indices);
    }
  }

  template <class Byte>
  HWY_INLINE V small(const std::byte* from) const {
    return hn::PromoteTo(Tag<std::int32_t>(), hn::LoadU(hn::Rebind<Byte, Tag<std::int32_t>>(),
                                                        reinterpret_cast<const Byte*>(from) + col));
  }

  HWY_INLINE Vec<float> halves(const std::byte* from) const {
    const Vec<float> stored = load_as(Tag<float>(), reinterpret_cast<const float16*>(from) + col);
    constexpr int divisor = format.blocks.scale_divisor;
    return divisor == 1 ? stored : hn::Mul(stored, splat(1.0F / divisor));
  }
};

/// A vector of columns over one super-block, as `PackedColumns` gives them.
struct alignas(cache_line) UnpackedColumns {
  template <class T, std::size_t Count>
  using Lanes = std::array<std::array<T, lanes<T>>, Count>;

  Lanes<std::int32_t, super_block / 4> bytes;
  Lanes<std::int32_t, super_block / shortest_run> factors;
  Lanes<float, super_block / shortest_run> offsets;
  Lanes<float, super_block / shortest_run> scales;

  template <class T>
  static HWY_INLINE Vec<T> load(const std::array<T, lanes<T>>& from) {
    return hn::Load(Tag<T>(), from.data());
  }

  /// Here `place` counts steps of four weights.
  template <int Step>
  HWY_INLINE Vec<std::int32_t> codes(Index place) const {
    return load(bytes[place + Step]);
  }
  /// For i8mm, `unpack_codes` has interleaved them.
  template <int Step>
  HWY_INLINE Vecs<std::int32_t, 2> squares(Index place) const {
    return {codes<Step>(place), codes<Step + 1>(place)};
  }
  HWY_INLINE Vec<std::int32_t> factor(Index run) const { return load(factors[run]); }
  HWY_INLINE Vec<float> offset(Index run) const { return load(offsets[run]); }
  HWY_INLINE Vec<float> scale(Index sub_block) const { return load(scales[sub_block]); }
};

template <Scheme S, class Packed, int... Step>
HWY_INLINE void unpack_codes(const Packed& from, Index sub_block, UnpackedColumns& to,
                             std::integer_sequence<int, Step...> /*steps*/) {
  const Vecs<std::int32_t, sizeof...(Step)> codes{
      (S.instruction == Instruction::ByteMatrix
           ? from.template squares<Step / 2 * 2>(sub_block)[Step % 2]
           : from.template codes<Step>(sub_block))...};
  (hn::Store(codes[Step], Tag<std::int32_t>(), to.bytes[sub_block * sizeof...(Step) + Step].data()),
   ...);
}

/// Unpacks the first `depth` rows of a super-block, for the vector of columns at `col`.
using Unpacker = void (*)(const std::byte* data, Index col, Index depth, UnpackedColumns& to);

template <ElementType Type, Scheme S>
void unpack_columns(const std::byte* data, Index col, Index depth, UnpackedColumns& to) {
  const PackedColumns<Type, S> from{data, col};
  const Tag<float> d;
  const Index sub_blocks = depth / S.sub_block();
  for (Index sub_block = 0; sub_block < sub_blocks; ++sub_block)
    unpack_codes<S>(from, sub_block, to, std::make_integer_sequence<int, S.sub_block() / 4>());
  for (Index sub_block = 0; sub_block < sub_blocks; sub_block += S.block / S.sub_block())
    hn::Store(from.scale(sub_block), d, to.scales[sub_block].data());
  for (Index run = 0; run < depth / S.run; ++run) {
    if constexpr (S.has_factors())
      hn::Store(from.factor(run), Tag<std::int32_t>(), to.factors[run].data());
    if constexpr (S.has_minimums) hn::Store(from.offset(run), d, to.offsets[run].data());
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
