// Covers a block with coded tiles, and fills the table of each Coding.

namespace kdispatch::detail::HWY_NAMESPACE {

/// Few rows take more vectors, to hide latency and to read several streams.
template <class Codec>
constexpr int coded_vectors(int rows) {
  if (is_fallback || rows > 2) return panel_vectors;
  return rows == 1 && !decodes_exactly<Codec> ? 8 : 4;
}

/// Codecs with products or constants of their own to hold need two of 16 registers more.
template <class Codec>
constexpr int most_coded_rows() {
  if (is_fallback) return 2;
  return registers == 16 && (Codec::by_pairs || Codec::scaled) ? tile_rows - 1 : tile_rows;
}

/// The row of tiles at `row`. It prefetches its share of what the block needs next.
template <class Codec, int Rows>
HWY_NOINLINE void cover_coded(const CodedBlock& shared, const BlockWalk& shared_walk, Index row) {
  using Sums = CodedTile<Codec, Rows, coded_vectors<Codec>(Rows)>;
  const CodedBlock block = shared;
  const BlockWalk walk = shared_walk;
  const Index groups = walk.runs * walk.run_groups;
  const typename Sums::Cursor start{0, walk.first_group,
                                    walk.first_group + block.ahead + walk.bytes * row / block.rows,
                                    ceil_div(walk.bytes * Rows, groups * block.rows)};
  const Index apart = ceil_div(block.cols, Sums::strips * Sums::strip_cols) * Sums::strip_cols;
  for (Index col = 0; col < apart; col += Sums::strip_cols) {
    Sums tile(block, walk.panel_bytes, row, col, apart);
    if constexpr (decodes_exactly<Codec>) {
      tile.sum_exact(block, walk, start);
    } else if constexpr (Codec::scaled) {
      tile.sum_rounded(block, walk, start, row);
    } else {
      tile.sum_plain(block, start, groups);
    }
  }
}

template <class Codec, int Rows>
HWY_INLINE void cover_coded_up_to(const CodedBlock& block, const BlockWalk& walk, Range rows) {
  if constexpr (Rows > 1) {
    if (rows.size() < Rows) return cover_coded_up_to<Codec, Rows - 1>(block, walk, rows);
  }
  cover_coded<Codec, Rows>(block, walk, rows.begin);
}

template <class Codec>
void multiply_coded(const CodedBlock& block) {
  constexpr int most_rows = most_coded_rows<Codec>();
  const BlockWalk walk(*block.layout, block.ks);
  const Index tiles = ceil_div(block.rows, most_rows);
  for (Index tile = 0; tile < tiles; ++tile)
    cover_coded_up_to<Codec, most_rows>(block, walk, even_part(block.rows, tiles, tile));
}

template <Coding coding, bool Dot>
constexpr auto codec_for() {
  using enum Coding;
  constexpr int bits = coding == F32xQ4 || coding == Q8xQ4 ? 4 : 8;
  if constexpr (coding == Bf16xBf16 && Dot) {
    return Bf16PairCodec<bfloat16>{};
  } else if constexpr (coding == F32xBf16 || coding == Bf16xBf16) {
    return Bf16Codec{};
  } else if constexpr (coding == F32xF16) {
    return F16Codec<float16>{};
  } else if constexpr (coding == F32xQ8 || coding == F32xQ4) {
    return ExactCodec<bits>{};
  } else if constexpr (coding == I7xI8 && IntegerCodec<bits, false, Dot>::widens) {
    return SmallIntegerCodec<IntegerCodec<bits, false, Dot>>{};
  } else {
    constexpr bool scaled = coding == Q8xQ8 || coding == Q8xQ4;
    return IntegerCodec<bits, scaled, Dot>{};
  }
}

template <class Codec>
inline constexpr CodedKernels coded_table = [] {
  using Element = typename Codec::Element;
  CodedKernels table{sizeof(Element), Codec::code_offset, most_coded_rows<Codec>(),
                     multiply_coded<Codec>, finish_row<float>};
  if constexpr (std::is_integral_v<Element> && Codec::scaled) {
    table.quantize = quantize_row<Codec>;
  } else if constexpr (std::is_integral_v<Element>) {
    table.shift = shift_row<Element>;
    table.correct = correct_row<float>;
  } else if constexpr (decodes_exactly<Codec>) {
    table.expand = expand_panels<Codec>;
    table.multiply_expanded = multiply_coded<F32Codec>;
  }
  return table;
}();

template <Coding coding>
const CodedKernels& best_coded_table() {
  if constexpr (coding >= Coding::I8xI8 && may_have_byte_dot) {
    static const bool has_dot = has_byte_dot();
    if (has_dot) return coded_table<decltype(codec_for<coding, true>())>;
  } else if constexpr (coding == Coding::Bf16xBf16 && may_have_bfloat16_dot) {
    if (has_bfloat16_dot()) return coded_table<decltype(codec_for<coding, true>())>;
  }
  return coded_table<decltype(codec_for<coding, false>())>;
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
