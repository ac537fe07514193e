// Rounds blocks of floats to 16-bit codes, as kernels/q16.hpp describes.
//
// One pass measures a block, and a second writes its codes. Each vector lane stands for one block
// while its scale is computed. If the squares of any block would overflow or vanish, a `Careful`
// variant starts again, and first multiplies that block by a power of two. It gives the other
// blocks the same bits as the usual variant does.
#ifndef KDISPATCH_Q16_ROUND_INL
#define KDISPATCH_Q16_ROUND_INL

#include <cstring>
#include <limits>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/simd/dot_products-inl.hpp"
#include "kdispatch/detail/simd/matmul/tile-inl.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// The size of the block in each lane.
template <class D>
struct BlockSizes {
  using V = hn::Vec<D>;
  using Ints = hn::RebindToSigned<D>;

  HWY_INLINE BlockSizes() : largest(hn::Zero(Ints())), squares(hn::Zero(D())) {}

  HWY_INLINE void add(V x) {
    largest = hn::Max(largest, hn::BitCast(Ints(), hn::Abs(x)));
    squares = hn::MulAdd(x, x, squares);
  }

  HWY_INLINE void add(const BlockSizes& more) {
    largest = hn::Max(largest, more.largest);
    squares = hn::Add(squares, more.squares);
  }

  HWY_INLINE bool is_ordinary() const { return hn::AllFalse(Ints(), hn::Or(huge(), tiny())); }

  /// The power of two that brings each block into the ordinary range.
  HWY_INLINE V prescale() const {
    const D d;
    return hn::IfThenElse(
        hn::RebindMask(d, huge()), hn::Set(d, 0x1p-72F),
        hn::IfThenElse(hn::RebindMask(d, tiny()), hn::Set(d, 0x1p100F), hn::Set(d, 1.0F)));
  }

  hn::Vec<Ints> largest;  ///< the bits of the largest magnitude, among which NaN comes last
  V squares;

 private:
  static HWY_INLINE auto bits(float x) { return hn::Set(Ints(), std::bit_cast<std::int32_t>(x)); }
  HWY_INLINE auto huge() const { return hn::Gt(largest, bits(0x1p50F)); }
  HWY_INLINE auto tiny() const {
    return hn::And(hn::Lt(largest, bits(0x1p-50F)), hn::Gt(largest, bits(0)));
  }
};

/// What each block is multiplied by to give its codes, and the scale that turns them back.
template <class D>
struct Q16Scaling {
  using V = hn::Vec<D>;

  /// `sizes` are those of the blocks times `prescale`, which only a `Careful` scaling reads.
  template <bool Careful>
  HWY_INLINE Q16Scaling(std::bool_constant<Careful> /*careful*/, const BlockSizes<D>& sizes,
                        [[maybe_unused]] V prescale) {
    const D d;
    V step = hn::Max(hn::Mul(hn::Sqrt(sizes.squares), hn::Set(d, 1 / q16_norm_limit)),
                     hn::Mul(hn::BitCast(d, sizes.largest), hn::Set(d, 1 / q16_code_limit)));
    scale = step;
    if constexpr (Careful) {
      // A denormal scale has few bits. It is rounded up, and the codes are made to match it.
      using Limits = std::numeric_limits<float>;
      scale = hn::Div(step, prescale);
      const auto denormal =
          hn::And(hn::Lt(scale, hn::Set(d, Limits::min())), hn::Gt(step, hn::Zero(d)));
      scale = hn::Add(scale, hn::IfThenElseZero(denormal, hn::Set(d, Limits::denorm_min())));
      step = hn::Max(step, hn::Mul(scale, prescale));
      scale = hn::Add(scale, hn::Sub(sizes.squares, sizes.squares));  // NaN unless it is finite
    }
    factor = hn::Div(hn::Set(d, 1.0F), hn::Max(step, hn::Set(d, 0x1p-100F)));
  }

  V factor;
  V scale;
};

/// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits of each lane.
HWY_INLINE Vec<std::int32_t> rounded_codes(Vec<float> x, Vec<float> factor) {
  return cast_to<std::int32_t>(hn::MulAdd(x, factor, splat(0x1.8p23F)));
}

/// In each lane, a word of two codes.
HWY_INLINE Vec<std::int32_t> code_pairs(Vec<std::int32_t> low, Vec<std::int32_t> high) {
  return hn::Or(hn::And(low, splat(0xFFFF)),
                cast_to<std::int32_t>(hn::ShiftLeft<16>(cast_to<std::uint32_t>(high))));
}

/// Rounds one block of `Vectors` vectors of columns, where `element(i, v)` loads row i of vector v.
/// The first of them is column `col` of `panels`. Returns false if they need the `Careful` variant.
template <bool Careful, int Vectors, class Element>
HWY_INLINE bool round_column_lanes(const Element& element, Index depth, std::byte* panels,
                                   Index panel_bytes, Index col) {
  static_assert(!Careful || Vectors == 1);
  using V = Vec<float>;
  using Sizes = BlockSizes<Tag<float>>;
  V prescale = splat(1.0F);
  const auto for_each_vector = [](const auto& body) KDISPATCH_LAMBDA {
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) body(v);
  };
  // Calls `body(v, row, x)` for each step, where `x(i)` is row `row + i`.
  const auto for_each_step = [&](const auto& body) KDISPATCH_LAMBDA {
    const auto step = [&](Index row, Index count) KDISPATCH_LAMBDA {
      for_each_vector([&](int v) KDISPATCH_LAMBDA {
        body(v, row, [&](int i) KDISPATCH_LAMBDA {
          if (i >= count) return splat(0.0F);
          return Careful ? hn::Mul(element(row + i, v), prescale) : element(row + i, v);
        });
      });
    };
    Index row = 0;
    for (; row + q16_step <= depth; row += q16_step) step(row, q16_step);
    if (row < depth) step(row, depth - row);
  };

  Sizes sizes[Vectors];
  const auto measure = [&]() KDISPATCH_LAMBDA {
    Sizes odd[Vectors];  // a second chain hides the latency
    for_each_step([&](int v, Index /*row*/, const auto& x) KDISPATCH_LAMBDA {
      KDISPATCH_UNROLL
      for (int i = 0; i < q16_step; ++i) (i % 2 == 0 ? sizes[v] : odd[v]).add(x(i));
    });
    for_each_vector([&](int v) KDISPATCH_LAMBDA { sizes[v].add(odd[v]); });
  };
  measure();
  bool ordinary = true;
  for_each_vector([&](int v) KDISPATCH_LAMBDA { ordinary &= sizes[v].is_ordinary(); });
  if (!ordinary) {
    if (!Careful) return false;
    prescale = std::exchange(sizes[0], Sizes()).prescale();
    measure();
  }

  std::array<std::byte*, Vectors> to;
  const auto store = [&](int v, Index group, auto words) KDISPATCH_LAMBDA {
    hn::StoreU(cast_to<float>(words), Tag<float>(),
               reinterpret_cast<float*>(to[v] + group * group_bytes));
  };
  Vecs<float, Vectors> factors;
  Vecs<std::int32_t, Vectors> own_products;
  for_each_vector([&](int v) KDISPATCH_LAMBDA {
    const Q16Scaling<Tag<float>> scaling(std::bool_constant<Careful>(), sizes[v], prescale);
    to[v] = panels + word_offset(col + v * lanes<float>, panel_bytes);
    store(v, 0, scaling.scale);
    factors[v] = scaling.factor;
    own_products[v] = splat<std::int32_t>(0);
  });
  for_each_step([&](int v, Index row, const auto& x) KDISPATCH_LAMBDA {
    const auto first = code_pairs(rounded_codes(x(0), factors[v]), rounded_codes(x(1), factors[v]));
    const auto second =
        code_pairs(rounded_codes(x(2), factors[v]), rounded_codes(x(3), factors[v]));
    own_products[v] = add_short_pairs<false>(own_products[v], first, second);
    store(v, 2 + (row >> 1), first);
    store(v, 3 + (row >> 1), second);
  });
  for_each_vector([&](int v) KDISPATCH_LAMBDA {
    store(v, 1, hn::Sub(splat<std::int32_t>(0), own_products[v]));
  });
  return true;
}

/// For one vector of columns from `col` on. Past the last of `cols`, it writes zeros.
template <class T>
HWY_NOINLINE void round_columns_carefully(Panels<T> x, const T* factors, Index depth, Index col,
                                          Index cols, std::byte* to, Index panel_bytes) {
  const Index count = std::clamp<Index>(cols - col, 0, lanes<T>);
  const T* const from = x.data + (count > 0 ? panel_offset(x, col) : 0);
  const auto element = [&](Index row, int /*v*/) KDISPATCH_LAMBDA {
    const Vec<T> floats = load_padded(from + row * x.row, count);
    return factors != nullptr ? hn::Mul(floats, splat(factors[row])) : floats;
  };
  round_column_lanes<true, 1>(element, depth, to, panel_bytes, col);
}

template <class T>
void round_q16_columns(Panels<T> x, const T* factors, Index depth, Index cols, std::byte* to,
                       Index panel_bytes) {
  assert(depth > 0 && depth <= q16_most_block);
  const Index padded = round_up(cols, lowp_width);
  for (Index col = 0; col < padded; col += width<T>) {
    if (!is_fallback && col + width<T> <= cols) {
      const T* const from = x.data + panel_offset(x, col);
      const auto plain = [&](Index row, int v) KDISPATCH_LAMBDA {
        return hn::LoadU(Tag<T>(), from + row * x.row + v * lanes<T>);
      };
      const auto scaled = [&](Index row, int v) KDISPATCH_LAMBDA {
        return hn::Mul(plain(row, v), splat(factors[row]));
      };
      if (factors != nullptr
              ? round_column_lanes<false, panel_vectors>(scaled, depth, to, panel_bytes, col)
              : round_column_lanes<false, panel_vectors>(plain, depth, to, panel_bytes, col))
        continue;
    }
    for (Index at = col; at < std::min(col + width<T>, padded); at += lanes<T>)
      round_columns_carefully(x, factors, depth, at, cols, to, panel_bytes);
  }
}

/// Rounds one block of each of a few rows, as many as a 128-bit block of a vector has lanes. Their
/// lanes are added up together, which takes far fewer shuffles than doing so for each row.
template <bool Careful, class T>
class RowRounding {
 public:
  static constexpr int rows = block_lanes<T>;

  /// The first pass. Returns false if the rows need the `Careful` variant.
  HWY_INLINE bool find_scales(const std::array<const T*, rows>& from, Index depth) {
    from_ = from;
    if constexpr (Careful) {
      prescales_.fill(1);
      hn::StoreU(measure(depth).prescale(), D(), prescales_.data());
    }
    const BlockSizes<D> sizes = measure(depth);
    if (!Careful && !sizes.is_ordinary()) return false;
    const Q16Scaling<D> scaling(std::bool_constant<Careful>(), sizes,
                                Careful ? hn::LoadU(D(), prescales_.data()) : hn::Zero(D()));
    hn::StoreU(scaling.factor, D(), factors_.data());
    hn::StoreU(scaling.scale, D(), scales_.data());
    return true;
  }

  /// The second pass.
  HWY_INLINE void write_codes(Index depth, const std::array<std::byte*, rows>& to) const {
    const auto from = from_;
    const auto factors = factors_;
    Square<std::int32_t> own_products;
    for_each_row([&](int r) KDISPATCH_LAMBDA { own_products[r] = splat<std::int32_t>(0); });
    for_each_stretch<stretch>(depth, [&](Index at, Index count) KDISPATCH_LAMBDA {
      for_each_row([&](int r) KDISPATCH_LAMBDA {
        const auto codes = [&](Index first) KDISPATCH_LAMBDA {
          return rounded_codes(load(from[r] + at, first, count, r), splat(factors[r]));
        };
        own_products[r] = write(codes, to[r] + sizeof(Q16RowHeader) + 2 * at, own_products[r]);
      });
    });
    std::array<std::int32_t, rows> twice;
    hn::StoreU(add_blocks(add_across<std::int32_t>(own_products)), BlockTag<std::int32_t>(),
               twice.data());
    for_each_row([&](int r) KDISPATCH_LAMBDA {
      const Q16RowHeader header{scales_[r], -(twice[r] / 2)};
      std::memcpy(to[r], &header, sizeof(header));
    });
  }

 private:
  using D = BlockTag<T>;
  /// The floats whose codes are written at once.
  static constexpr Index stretch = std::max(2 * lanes<T>, q16_step);

  template <class Body>
  static HWY_INLINE void for_each_row(const Body& body) {
    KDISPATCH_UNROLL
    for (int r = 0; r < rows; ++r) body(r);
  }

  /// Calls `body(at, count)` for each `Size` floats, and for any that remain.
  template <Index Size, class Body>
  static HWY_INLINE void for_each_stretch(Index depth, const Body& body) {
    Index at = 0;
    for (; at + Size <= depth; at += Size) body(at, Size);
    if (at < depth) body(at, depth - at);
  }

  /// The vector that starts `first` floats into a stretch of `count`, padded with zeros.
  HWY_INLINE Vec<T> load(const T* from, Index first, Index count, [[maybe_unused]] int r) const {
    const Vec<T> x = load_padded(from + std::min(first, count), count - first);
    if constexpr (Careful) return hn::Mul(x, splat(prescales_[r]));
    return x;
  }

  HWY_INLINE BlockSizes<D> measure(Index depth) const {
    BlockSizes<Tag<T>> each[rows];
    for_each_stretch<lanes<T>>(depth, [&](Index at, Index count) KDISPATCH_LAMBDA {
      for_each_row([&](int r) KDISPATCH_LAMBDA { each[r].add(load(from_[r] + at, 0, count, r)); });
    });
    Square<std::int32_t> largest;
    Square<T> squares;
    for_each_row([&](int r) KDISPATCH_LAMBDA {
      largest[r] = each[r].largest;
      squares[r] = each[r].squares;
    });
    BlockSizes<D> sizes;
    sizes.largest = fold_blocks(fold_across<std::int32_t>(largest, MaxOfVectors()), MaxOfVectors());
    sizes.squares = add_blocks(add_across<T>(squares));
    return sizes;
  }

  /// Stores the codes of a stretch. Returns `sum` plus twice their a0 a2 + a1 a3.
  template <class Codes>
  static HWY_INLINE Vec<std::int32_t> write(const Codes& codes, std::byte* to,
                                            Vec<std::int32_t> sum) {
#if HWY_TARGET == HWY_SCALAR
    const std::array words{hn::GetLane(code_pairs(codes(0), codes(1))),
                           hn::GetLane(code_pairs(codes(2), codes(3)))};
    std::memcpy(to, words.data(), sizeof(words));
    for (int i = 0; i < 2; ++i) sum = add_short_pairs<false>(sum, splat(words[0]), splat(words[1]));
    return sum;
#else
    const Tag<std::uint16_t> shorts;
    const auto words =
        hn::ConcatEven(shorts, hn::BitCast(shorts, codes(lanes<T>)), hn::BitCast(shorts, codes(0)));
    hn::StoreU(words, shorts, reinterpret_cast<std::uint16_t*>(to));
    const auto pairs = cast_to<std::int32_t>(words);
    return add_short_pairs<false>(sum, pairs, hn::Shuffle2301(pairs));
#endif
  }

  std::array<const T*, rows> from_;
  std::array<T, rows> prescales_;
  std::array<T, rows> factors_;
  std::array<T, rows> scales_;
};

template <class T, std::size_t Rows>
HWY_NOINLINE void round_rows_carefully(std::array<const T*, Rows> from, Index depth,
                                       std::array<std::byte*, Rows> to) {
  RowRounding<true, T> rounding;
  rounding.find_scales(from, depth);
  rounding.write_codes(depth, to);
}

/// Finding the scales of some rows is a long chain of dependent steps. So it runs ahead, while the
/// codes of the rows before them are written.
template <class T>
void round_q16_rows(Matrix<const T> x, const Index* picks, Index rows, Index depth, std::byte* to,
                    Index row_bytes) {
  assert(depth > 0 && depth <= q16_most_block && (x.col == 1 || depth == 1));
  using Rounding = RowRounding<false, T>;
  constexpr int Rows = Rounding::rows;
  Rounding ahead{};
  std::array<std::byte*, Rows> targets{};
  bool has_scales = false;
  for (Index first = 0; first < rows || has_scales; first += Rows) {
    const Rounding behind = ahead;
    const auto behind_targets = targets;
    const bool writes = std::exchange(has_scales, false);
    if (first < rows) {
      std::array<const T*, Rows> sources;
      KDISPATCH_FOR_ROWS {
        const Index row = std::min(first + r, rows - 1);  // the last one may be written again
        sources[r] = x.data + (picks != nullptr ? picks[row] : row) * x.row;
        targets[r] = to + row * row_bytes;
      }
      has_scales = ahead.find_scales(sources, depth);
      if (!has_scales) round_rows_carefully(sources, depth, targets);
    }
    if (writes) behind.write_codes(depth, behind_targets);
  }
}

template <class T>
inline constexpr Q16Rounders q16_round_table{round_q16_rows<T>, round_q16_columns<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
