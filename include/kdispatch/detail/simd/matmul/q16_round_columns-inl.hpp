// Rounds the columns of B to panels of 16-bit codes. Each vector lane holds one column.
#ifndef KDISPATCH_Q16_ROUND_COLUMNS_INL
#define KDISPATCH_Q16_ROUND_COLUMNS_INL

#include <array>
#include <utility>

#include "kdispatch/detail/simd/matmul/q16_scale-inl.hpp"
#include "kdispatch/detail/simd/matmul/tile-inl.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Rounds one block of `Vectors` vectors of columns, where `element(i, v)` loads row i of vector v.
/// The first of them is column `col` of `panels`. Returns false if they need the `Careful` variant.
template <bool Careful, int Vectors, class Element>
HWY_INLINE bool round_column_lanes(const Element& element, Index depth, std::byte* panels,
                                   Index panel_bytes, Index col) {
  static_assert(!Careful || Vectors == 1);
  using V = Vec<float>;
  using Sizes = BlockSizes<Tag<float>>;
  V prescale = splat(1.0F);
  // Calls `body(v, row, x)` for each step, where `x(i)` is row `row + i`.
  const auto for_each_step = [&](const auto& body) KDISPATCH_LAMBDA {
    const auto step = [&](Index row, Index count) KDISPATCH_LAMBDA {
      KDISPATCH_FOR_VECTORS {
        body(v, row, [&](int i) KDISPATCH_LAMBDA {
          if (i >= count) return splat(0.0F);
          return Careful ? hn::Mul(element(row + i, v), prescale) : element(row + i, v);
        });
      }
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
    KDISPATCH_FOR_VECTORS sizes[v].add(odd[v]);
  };
  measure();
  bool ordinary = true;
  KDISPATCH_FOR_VECTORS ordinary &= sizes[v].is_ordinary();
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
  KDISPATCH_FOR_VECTORS {
    const Q16Scaling<Tag<float>> scaling(std::bool_constant<Careful>(), sizes[v], prescale);
    to[v] = panels + word_offset(col + v * lanes<float>, panel_bytes);
    store(v, 0, scaling.scale);
    factors[v] = scaling.factor;
    own_products[v] = splat<std::int32_t>(0);
  }
  for_each_step([&](int v, Index row, const auto& x) KDISPATCH_LAMBDA {
    const auto first = code_pairs(rounded_codes(x(0), factors[v]), rounded_codes(x(1), factors[v]));
    const auto second =
        code_pairs(rounded_codes(x(2), factors[v]), rounded_codes(x(3), factors[v]));
    own_products[v] = add_short_pairs<false>(own_products[v], first, second);
    store(v, 2 + (row >> 1), first);
    store(v, 3 + (row >> 1), second);
  });
  KDISPATCH_FOR_VECTORS { store(v, 1, hn::Sub(splat<std::int32_t>(0), own_products[v])); }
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

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
