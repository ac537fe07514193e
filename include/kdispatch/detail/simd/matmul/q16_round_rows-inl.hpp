// Rounds the rows of A to 16-bit codes, and names both rounding kernels in a table.
#ifndef KDISPATCH_Q16_ROUND_ROWS_INL
#define KDISPATCH_Q16_ROUND_ROWS_INL

#include <array>
#include <cstring>
#include <utility>

#include "kdispatch/detail/simd/matmul/q16_round_columns-inl.hpp"
#include "kdispatch/detail/simd/matmul/q16_scale-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Rounds one block of each of a few rows, as many as a 128-bit block of a vector has lanes. Their
/// lanes are added up together, which takes far fewer shuffles than doing so for each row.
template <bool Careful, class T, int Rows = block_lanes<T>>
class RowRounding {
 public:
  /// The first pass. Returns false if the rows need the `Careful` variant.
  HWY_INLINE bool find_scales(const std::array<const T*, Rows>& from, Index depth) {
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
  HWY_INLINE void write_codes(Index depth, const std::array<std::byte*, Rows>& to) const {
    const auto from = from_;
    const auto factors = factors_;
    Square<std::int32_t> own_products;
    KDISPATCH_FOR_ROWS own_products[r] = splat<std::int32_t>(0);
    for_each_stretch<stretch>(depth, [&](Index at, Index count) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_ROWS {
        const auto codes = [&](Index first) KDISPATCH_LAMBDA {
          return rounded_codes(load(from[r] + at, first, count, r), splat(factors[r]));
        };
        own_products[r] = write(codes, to[r] + sizeof(Q16RowHeader) + 2 * at, own_products[r]);
      }
    });
    std::array<std::int32_t, Rows> twice;
    hn::StoreU(add_blocks(add_across<std::int32_t>(own_products)), BlockTag<std::int32_t>(),
               twice.data());
    KDISPATCH_FOR_ROWS {
      const Q16RowHeader header{scales_[r], -(twice[r] / 2)};
      std::memcpy(to[r], &header, sizeof(header));
    }
  }

 private:
  using D = BlockTag<T>;
  /// The floats whose codes are written at once.
  static constexpr Index stretch = std::max(2 * lanes<T>, q16_step);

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
    BlockSizes<Tag<T>> each[Rows];
    for_each_stretch<lanes<T>>(depth, [&](Index at, Index count) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_ROWS each[r].add(load(from_[r] + at, 0, count, r));
    });
    Square<std::int32_t> largest;
    Square<T> squares;
    KDISPATCH_FOR_ROWS {
      largest[r] = each[r].largest;
      squares[r] = each[r].squares;
    }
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

  std::array<const T*, Rows> from_;
  std::array<T, Rows> prescales_;
  std::array<T, Rows> factors_;
  std::array<T, Rows> scales_;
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
  constexpr int Rows = block_lanes<T>;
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
