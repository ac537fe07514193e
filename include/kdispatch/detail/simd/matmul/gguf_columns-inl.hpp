// The two sources from which the tile for GGUF's formats reads a vector of columns, over one chunk
// of K: the packed weights, or a copy that is unpacked to bytes. A unit is 32 rows of the chunk.
#ifndef KDISPATCH_GGUF_COLUMNS_INL
#define KDISPATCH_GGUF_COLUMNS_INL

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

inline constexpr int unit_steps = longest_run / 4;

/// All that the tile needs to know of a format and of the CPU, so that formats share tiles.
struct Scheme {
  /// x86's products of pairs of bytes are added in 16 bits. Where a run's would not fit, it takes
  /// two passes: over its halves, or over the high and the low digit of A's codes, in base 16.
  enum class Passes : std::uint8_t { One, Halves, Digits };

  int block;
  int run;
  bool has_minimums;
  bool biased;  ///< whether the codes hold a bias, which a run's first sum takes off
  bool by_pairs;
  bool by_dot;
  Passes passes;

  constexpr bool has_factors() const { return block > run; }
  constexpr int digits() const { return passes == Passes::Digits ? 2 : 1; }
};

/// The bias of the bytes that the kernels multiply. Arm's are signed.
constexpr int byte_bias(const Format& format) {
  return target_isa == Isa::Neon && code_bias(format) == 128 ? 0 : code_bias(format);
}

/// What turns a word of codes from one of these biases to the other.
constexpr std::int32_t bias_flip(const Format& format) {
  return std::bit_cast<std::int32_t>(code_bias(format) != byte_bias(format) ? 0x80808080U : 0U);
}

constexpr Scheme scheme_of(ElementType type, bool dot) {
  const Format& format = format_of(type);
  const Scaling scaling = format.scaling;
  const bool by_pairs = HWY_ARCH_X86 && target_isa != Isa::Scalar && !dot;
  auto passes = Scheme::Passes::One;
  if (by_pairs && code_bias(format) == 128) passes = Scheme::Passes::Digits;
  if (by_pairs && scaling.has_minimums && format.bits > 4) passes = Scheme::Passes::Halves;
  return {scaling.block, scaling.run, scaling.has_minimums, byte_bias(format) != 0, by_pairs,
          dot,           passes};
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
  static constexpr Index unit_bytes = format.bits * group_bytes;
  static constexpr Index block_bytes = header.bytes + S.block / longest_run * unit_bytes;

  /// A byte for each weight.
  template <int Step>
  HWY_INLINE V codes(Index unit) const {
    const V bytes =
        gathered<Step, 0>(block(unit) + header.bytes + (S.has_factors() ? unit * unit_bytes : 0));
    if constexpr (has_table(format.code)) return looked_up(bytes);
    return hn::Xor(bytes, splat(bias_flip(format)));
  }

  /// For products of pairs it is in both halves of a lane.
  HWY_INLINE V factor(Index run) const {
    V factors = small<std::int8_t>(chunk + header.factors + run * lowp_width);
    if constexpr (format.scaling.shares_bytes) factors = hn::And(factors, splat(15));
    if constexpr (S.by_pairs) {
      const auto* picks = reinterpret_cast<const std::byte*>(low_half_picks.data());
      factors = hn::TableLookupBytes(factors, load_words<std::int32_t>(picks, 0));
    }
    return factors;
  }

  /// What is added to each weight of a run. It is exact.
  HWY_INLINE Vec<float> offset(Index run) const {
    const Vec<float> scale = hn::Neg(halves(block(run) + header.minimum_scales));
    if constexpr (!S.has_factors()) return scale;
    const V bytes = small<std::uint8_t>(chunk + header.minimums + run * lowp_width);
    const V minimums = format.scaling.shares_bytes ? hn::ShiftRight<4>(bytes) : bytes;
    return hn::Mul(hn::ConvertTo(Tag<float>(), minimums), scale);
  }

  HWY_INLINE Vec<float> scale(Index unit) const {
    if constexpr (format.code == CodeKind::Float4) {  // the two least powers are denormal
      const V power = small<std::uint8_t>(block(unit));
      return cast_to<float>(hn::Max(hn::ShiftLeft<23>(hn::Sub(power, splat(1))),
                                    hn::ShiftLeft<21>(hn::Add(power, splat(1)))));
    } else {
      return halves(block(unit));
    }
  }

  const std::byte* chunk;
  Index col;  ///< in the panel

 private:
  HWY_INLINE const std::byte* block(Index unit) const {
    return chunk + (S.has_factors() ? 0 : unit * block_bytes);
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
    return load_as(Tag<float>(), reinterpret_cast<const float16*>(from) + col);
  }
};

inline constexpr int unpacked_vectors = target_isa == Isa::Neon ? 4 : 2;

/// A vector of columns as `PackedColumns` gives them. It stays in L1 while the rows of A pass.
struct alignas(cache_line) UnpackedColumns {
  template <class T, std::size_t Count>
  using Lanes = std::array<std::array<T, lanes<T>>, Count>;

  Lanes<std::int32_t, chunk_depth / 4> bytes;
  Lanes<std::int32_t, most_chunk_runs> factors;
  Lanes<float, most_chunk_runs> offsets;
  Lanes<float, chunk_units> scales;

  template <class T>
  static HWY_INLINE Vec<T> load(const std::array<T, lanes<T>>& from) {
    return hn::Load(Tag<T>(), from.data());
  }

  template <int Step>
  HWY_INLINE Vec<std::int32_t> codes(Index unit) const {
    return load(bytes[unit * unit_steps + Step]);
  }
  HWY_INLINE Vec<std::int32_t> factor(Index run) const { return load(factors[run]); }
  HWY_INLINE Vec<float> offset(Index run) const { return load(offsets[run]); }
  HWY_INLINE Vec<float> scale(Index unit) const { return load(scales[unit]); }
};

template <class Packed, int... Step>
HWY_INLINE void unpack_codes(const Packed& from, Index unit, UnpackedColumns& to,
                             std::integer_sequence<int, Step...> /*steps*/) {
  const Vecs<std::int32_t, unit_steps> codes{from.template codes<Step>(unit)...};
  (hn::Store(codes[Step], Tag<std::int32_t>(), to.bytes[unit * unit_steps + Step].data()), ...);
}

using Unpacker = void (*)(const std::byte* chunk, Index col, Index units, UnpackedColumns& to);

template <ElementType Type, Scheme S>
void unpack_columns(const std::byte* chunk, Index col, Index units, UnpackedColumns& to) {
  const PackedColumns<Type, S> from{chunk, col};
  const Tag<float> d;
  for (Index unit = 0; unit < units; ++unit)
    unpack_codes(from, unit, to, std::make_integer_sequence<int, unit_steps>());
  for (Index unit = 0; unit < units; unit += S.block / longest_run)
    hn::Store(from.scale(unit), d, to.scales[unit].data());
  for (Index run = 0; run < units * longest_run / S.run; ++run) {
    if constexpr (S.has_factors())
      hn::Store(from.factor(run), Tag<std::int32_t>(), to.factors[run].data());
    if constexpr (S.has_minimums) hn::Store(from.offset(run), d, to.offsets[run].data());
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
