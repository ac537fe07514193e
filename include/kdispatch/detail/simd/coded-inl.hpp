// The register tile for coded weights, and the tiles that cover a block.

namespace kdispatch::detail::HWY_NAMESPACE {

/// Its vectors come in strips, each within one panel. The strips lie far apart, so that each walks
/// a long stream through B.
template <class Codec, int Rows, int Vectors>
class CodedTile {
 public:
  using Sum = typename Codec::Sum;
  static constexpr int strip_vectors = std::min<int>(Vectors, coded_width / lanes<Sum>);
  static constexpr int strips = Vectors / strip_vectors;
  static constexpr Index strip_cols = strip_vectors * lanes<Sum>;

  /// Strip s starts at column `col + s * apart`. Those past the edge read the last one again.
  HWY_INLINE CodedTile(const CodedBlock& block, Index panel_bytes, Index row, Index col,
                       Index apart)
      : sums_at_(block.sums.from(row, col)), apart_(apart) {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) a_[r] = block.a.data + (row + r) * block.a.row;
    KDISPATCH_UNROLL
    for (int s = 0; s < strips; ++s) {
      const auto first = static_cast<std::size_t>(std::min(col + s * apart, block.cols - 1));
      b_[s] = block.b + static_cast<Index>(first / coded_width) * panel_bytes;
      within_[s] = round_down(static_cast<Index>(first % coded_width), strip_cols);
    }
  }

  /// Where the tile reads A and B, and what it prefetches.
  struct Cursor {
    Index a;
    Index b;
    Index next;
    Index next_step;
  };

  HWY_INLINE void sum_plain(const CodedBlock& block, Cursor at, Index groups) {
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      sums_[r][v] =
          block.starts ? splat<Sum>(0) : cast_to<Sum>(hn::LoadU(Tag<float>(), total(r, v)));
    });
    accumulate(at, groups, {});
    for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
      hn::StoreU(cast_to<float>(sums_[r][v]), Tag<float>(), total(r, v));
    });
  }

  /// The registers hold the sums of one run. Their scaled totals stay in L1.
  HWY_INLINE void sum_scaled(const CodedBlock& block, const BlockWalk& walk, Cursor at, Index row) {
    const Tag<float> d;
    if (block.starts)
      for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { hn::StoreU(hn::Zero(d), d, total(r, v)); });
    Origins origins;
    if constexpr (exact)
      for_each_vector(
          [&](int v) KDISPATCH_LAMBDA { origins[v] = Codec::origin(splat<Sum>(walk.middle)); });
    for_each_run(walk, at.b, [&](Index run, Index header) KDISPATCH_LAMBDA {
      const auto zero_points = [&](int v) KDISPATCH_LAMBDA {
        return load_zero_points(walk, header_of(v, header), column_in_panel(v));
      };
      if constexpr (exact) {
        if (walk.zero_points_at != 0) {
          for_each_vector([&](int v) KDISPATCH_LAMBDA {
            origins[v] = Codec::origin(hn::ConvertTo(d, zero_points(v)));
          });
        }
        for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = splat<Sum>(0); });
        accumulate(at, walk.run_groups, origins);
        add_scaled(walk, header, nullptr);
      } else {
        const RunSummary* const a = &block.summaries(row, run);
        for_each_sum([&](int r, int v) KDISPATCH_LAMBDA { sums_[r][v] = splat(a[r].start); });
        accumulate(at, walk.run_groups, origins);
        for_each_sum([&](int r, int v)
                         KDISPATCH_LAMBDA { sums_[r][v] = Codec::total(sums_[r][v]); });
        if (walk.zero_points_at != 0) {
          for_each_sum([&](int r, int v) KDISPATCH_LAMBDA {
            const Vec<Sum> excess = hn::Sub(zero_points(v), splat<Sum>(walk.middle));
            sums_[r][v] = hn::Sub(sums_[r][v], hn::Mul(excess, splat(a[r].sum)));
          });
        }
        add_scaled(walk, header, a);
      }
    });
  }

 private:
  static constexpr bool exact = std::is_same_v<Sum, float>;
  using Origins = Registers<typename Codec::Origin, Vectors>;

  template <class Function>
  static HWY_INLINE void for_each_sum(const Function& function) {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) {
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) function(r, v);
    }
  }

  template <class Function>
  static HWY_INLINE void for_each_vector(const Function& function) {
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) function(v);
  }

  HWY_INLINE void add_scaled(const BlockWalk& walk, Index header,
                             [[maybe_unused]] const RunSummary* a) const {
    const Tag<float> d;
    Vecs<float, Vectors> scales;
    with_scales(walk, [&](const auto& load) KDISPATCH_LAMBDA {
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        scales[v] = load(header_of(v, header), column_in_panel(v));
      });
    });
    Index row_at = 0;
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r, row_at += sums_at_.row) {
      const Vec<float> a_scale = splat(exact ? 1 : a[r].scale);
      const Index offset = opaque(row_at);
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        Vec<float> sum = cast_to<float>(sums_[r][v]);
        if constexpr (!exact) sum = hn::Mul(hn::ConvertTo(d, sums_[r][v]), a_scale);
        float* const to = total(0, v) + offset;
        hn::StoreU(hn::MulAdd(sum, scales[v], hn::LoadU(d, to)), d, to);
      });
    }
  }

  HWY_INLINE Index column_in_panel(int v) const {
    return (strip_cols < coded_width ? within_[v / strip_vectors] : 0) +
           v % strip_vectors * lanes<Sum>;
  }

  HWY_INLINE float* total(int r, int v) const {
    return sums_at_.data + r * sums_at_.row + v / strip_vectors * apart_ +
           v % strip_vectors * lanes<Sum>;
  }

  HWY_INLINE const std::byte* header_of(int v, Index at) const {
    return b_[v / strip_vectors] + at;
  }

  HWY_INLINE void accumulate(Cursor& at, Index groups, const Origins& origins) {
    constexpr int parts = Codec::parts;
    do {
      KDISPATCH_UNROLL
      for (int s = 0; s < strips; ++s) __builtin_prefetch(b_[s] + at.next, 0, Rows < 3 ? 3 : 2);
      at.next += at.next_step;
      KDISPATCH_UNROLL
      for (int part = 0; part < parts; ++part) step(at, part, origins);
      at.a += parts * Index{sizeof(Sum)};
      at.b += group_bytes;
    } while (--groups > 0);
  }

  /// The shorter side stays in registers while the longer one passes through a single one.
  HWY_INLINE void step(Cursor& at, int part, const Origins& origins) {
    // A large tile has no registers to keep the words of B in from one part to the next.
    if (part == 0 || (Rows + 2) * Vectors + 2 >= registers) opaque(at.b);
    if (part == 0) opaque(at.a);
    const auto from_a = [&](int r) KDISPATCH_LAMBDA {
      Sum word;
      std::memcpy(&word, a_[r] + at.a + part * sizeof(Sum), sizeof(Sum));
      return splat(word);
    };
    const auto from_b = [&](int v) KDISPATCH_LAMBDA {
      return Codec::decode(b_[v / strip_vectors] + at.b, column_in_panel(v), part, origins[v]);
    };
    constexpr bool holds_b = Vectors <= Rows;
    constexpr int held_count = std::min(Rows, Vectors);
    constexpr int passing_count = std::max(Rows, Vectors);
    Vecs<Sum, held_count> held;
    KDISPATCH_UNROLL
    for (int i = 0; i < held_count; ++i) held[i] = in_register(holds_b ? from_b(i) : from_a(i));
    KDISPATCH_UNROLL
    for (int j = 0; j < passing_count; ++j) {
      if (j % 2 == 0) limit_hoisting();
      const Vec<Sum> passing = holds_b ? from_a(j) : from_b(j);
      // All the products before any addition: that spreads better over the vector units.
      Vecs<Sum, held_count> products;
      KDISPATCH_UNROLL
      for (int i = 0; i < held_count; ++i) {
        Vec<Sum>& sum = holds_b ? sums_[j][i] : sums_[i][j];
        const Vec<Sum> a = holds_b ? passing : held[i];
        const Vec<Sum> b = holds_b ? held[i] : passing;
        if constexpr (Codec::by_pairs) {
          products[i] = Codec::multiply(a, b);
        } else {
          sum = Codec::mul_add(sum, a, b);
        }
      }
      if constexpr (Codec::by_pairs) {
        KDISPATCH_UNROLL
        for (int i = 0; i < held_count; ++i) {
          Vec<Sum>& sum = holds_b ? sums_[j][i] : sums_[i][j];
          sum = Codec::add(sum, products[i]);
        }
      }
    }
  }

  Registers<Vecs<Sum, Vectors>, Rows> sums_;
  std::array<const std::byte*, Rows> a_;
  std::array<const std::byte*, strips> b_;
  std::array<Index, strips> within_;
  Matrix<float> sums_at_;
  Index apart_;
};

/// Few rows take more vectors, to hide latency and to read several streams.
template <class Codec>
constexpr int coded_vectors(int rows) {
  constexpr bool decodes_exactly = Codec::scaled && std::is_same_v<typename Codec::Sum, float>;
  if (is_fallback || rows > 2) return panel_vectors;
  return rows == 1 && !decodes_exactly ? 8 : 4;
}

/// Codecs with products or constants of their own to hold need two of 16 registers more.
template <class Codec>
inline constexpr int most_coded_rows = is_fallback ? 2
                                       : registers == 16 && (Codec::by_pairs || Codec::scaled)
                                           ? 5
                                           : tile_rows;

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
    if constexpr (Codec::scaled) {
      tile.sum_scaled(block, walk, start, row);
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
  constexpr int most_rows = most_coded_rows<Codec>;
  const BlockWalk walk(*block.layout, block.ks);
  const Index tiles = ceil_div(block.rows, most_rows);
  for (Index tile = 0; tile < tiles; ++tile)
    cover_coded_up_to<Codec, most_rows>(block, walk, even_part(block.rows, tiles, tile));
}

template <Coding coding, bool Dot>
constexpr auto codec_for() {
  using enum Coding;
  if constexpr (coding == Bf16xBf16 && Dot) {
    return Bf16PairCodec<bfloat16>{};
  } else if constexpr (coding == F32xBf16 || coding == Bf16xBf16) {
    return Bf16Codec{};
  } else if constexpr (coding == F32xF16) {
    return F16Codec<float16>{};
  } else if constexpr (coding == F32xQ8 || coding == F32xQ4) {
    return ExactCodec < coding == F32xQ8 ? 8 : 4 > {};
  } else {
    using Codec = IntegerCodec<coding == Q8xQ4 ? 4 : 8, coding == Q8xQ8 || coding == Q8xQ4, Dot>;
    return std::conditional_t < coding == I7xI8 && Codec::widens, SmallIntegerCodec<Codec>,
           Codec > {};
  }
}

template <class Codec>
inline constexpr CodedKernels coded_table = [] {
  using Element = typename Codec::Element;
  CodedKernels table{
      sizeof(Element),       Codec::code_offset, most_coded_rows<Codec>,
      multiply_coded<Codec>, finish_row<float>,
  };
  if constexpr (std::is_integral_v<Element> && Codec::scaled) {
    table.quantize = quantize_row<Codec>;
  } else if constexpr (std::is_integral_v<Element>) {
    table.shift = shift_row<Element>;
    table.correct = correct_row<float>;
  } else if constexpr (Codec::scaled) {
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
