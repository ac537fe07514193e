// The micro-kernels around attention's two products: masking, the softcap, the online softmax, and
// the transposes into and out of a panel. Prefill calls them on panels, with one query in each
// lane, and decode on the scores of one query. kernels/attention.hpp has their contracts.
#ifndef KDISPATCH_SOFTMAX_INL
#define KDISPATCH_SOFTMAX_INL

#include <cassert>
#include <utility>

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/rows/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE Vec<T> hidden_score() {
  return splat(-std::numeric_limits<T>::infinity());
}

/// Multiplies one vector of a panel's columns by `factors`. With `Checks`, it returns NaN for each
/// column that is not finite, and 0 for the others.
template <bool Checks = false, class T>
HWY_INLINE Vec<T> scale_columns(T* columns, Index depth, Vec<T> factors) {
  const Tag<T> d;
  Chains<T> marks(0);
  const auto scale = [&](std::size_t chain) KDISPATCH_LAMBDA {
    const Vec<T> scaled = hn::Mul(hn::LoadU(d, columns), factors);
    hn::StoreU(scaled, d, std::exchange(columns, columns + width<T>));
    if constexpr (Checks) marks[chain] = hn::MulAdd(scaled, hn::Zero(d), marks[chain]);
  };
  for (; depth >= Index{chains}; depth -= chains) {
    KDISPATCH_UNROLL
    for (std::size_t chain = 0; chain < chains; ++chain) scale(chain);
  }
  for (; depth > 0; --depth) scale(0);
  return marks.sum();
}

template <class T>
void rows_to_panel(const T* const* rows, Index count, Index depth, T scale, T* panel) {
  assert(count > 0 && count <= width<T>);
  // Spare lanes repeat the last row: they stay finite, and the transpose has no edge.
  const Index cols = round_up(count, lanes<T>);
  std::array<const T*, width<T>> padded;  // NOLINT(*-member-init): filled as far as it is read
  for (Index col = 0; col < cols; ++col) padded[col] = rows[std::min(col, count - 1)];
  transpose<T>(padded.data(), StridedRows<T>{panel, width<T>}, cols, depth);
  if (scale == 1) return;
  for (Index col = 0; col < cols; col += lanes<T>) scale_columns(panel + col, depth, splat(scale));
}

template <class T>
bool panel_to_rows(const OnlineSoftmax<T>& state, T* const* rows, Index count) {
  assert(count <= width<T>);
  const Tag<T> d;
  bool all_positive = true;
  for (Index col = 0; col < count; col += lanes<T>) {
    Vec<T> sum = hn::LoadU(d, state.sum + col);
    // The largest weight is 1, so only a sum of 0 is less, and its values are 0.
    const Vec<T> share = hn::Div(splat<T>(1), at_least(sum, splat<T>(0.5)));
    sum = hn::Add(sum, scale_columns<true>(state.values + col, state.value_dim, share));
    hn::StoreU(sum, d, state.sum + col);
    const auto real = hn::FirstN(d, static_cast<std::size_t>(std::min(count - col, lanes<T>)));
    all_positive &= hn::AllFalse(d, hn::AndNot(hn::Gt(sum, hn::Zero(d)), real));
  }
  transpose<T>(StridedRows<const T>{state.values, width<T>}, rows, state.value_dim, count);
  return all_positive;
}

/// x * 0 is NaN only if x is not finite. Nearly all scores are finite, so a first pass only reads
/// them.
template <class T>
void mark_overflows(T* scores, Index rows, Index cols) {
  assert(rows <= 1 || cols <= width<T>);
  if (cols == width<T>) cols *= std::exchange(rows, 1);
  const Vec<T> zero = splat<T>(0);
  Chains<T> marks(0);
  for (Index at = 0; at < rows * width<T>; at += width<T>) {
    for_each_chained<T>(cols, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
      marks[chain] = hn::MulAdd(span.load(scores + at), zero, marks[chain]);
    });
  }
  if (hn::AllTrue(Tag<T>(), hn::Eq(marks.sum(), zero))) [[likely]]
    return;
  for (Index at = 0; at < rows * width<T>; at += width<T>) {
    map_row(scores + at, scores + at, cols,
            [&](Vec<T> score) KDISPATCH_LAMBDA { return hn::MulAdd(score, zero, score); });
  }
}

template <class T>
void softcap(T* scores, Index rows, Index cols, T cap) {
  assert(cap > 0 && (rows <= 1 || cols <= width<T>));
  for (Index at = 0; at < rows * width<T>; at += width<T>) {
    map_row(scores + at, scores + at, cols, [&](Vec<T> score) KDISPATCH_LAMBDA {
      return hn::Mul(splat(cap), tanh<T>(hn::Div(score, splat(cap))));
    });
  }
}

template <class T>
void add_or_hide(T* scores, const T* addends, Index rows, Index cols) {
  assert(rows <= 1 || cols <= width<T>);
  for (Index at = 0; at < rows * width<T>; at += width<T>) {
    for_each_span<T>(cols, [&](auto span) KDISPATCH_LAMBDA {
      const Vec<T> addend = span.load(addends + at);
      const Vec<T> sum = hn::Add(span.load(scores + at), addend);
      span.store(hn::IfThenElse(hn::Eq(addend, hidden_score<T>()), addend, sum), scores + at);
    });
  }
}

template <class T>
Index count_leading(const T* x, Index count, T value) {
  const Tag<T> d;
  const auto same = [&](Index at)
                        KDISPATCH_LAMBDA { return hn::Eq(hn::LoadU(d, x + at), splat(value)); };
  Index at = 0;
  while (at + 2 * lanes<T> <= count && hn::AllTrue(d, hn::And(same(at), same(at + lanes<T>))))
    at += 2 * lanes<T>;
  while (at < count && x[at] == value) ++at;
  return at;
}

template <class T>
void hide_outside(T* scores, Index keys, Index cols, const T* first, const T* end) {
  assert(cols <= width<T> && cols % lanes<T> == 0);
  const Tag<T> d;
  for (Index col = 0; col < cols; col += lanes<T>) {
    const Vec<T> from = hn::LoadU(d, first + col);
    const Vec<T> to = hn::LoadU(d, end + col);
    Vec<T> key = hn::Zero(d);
    for (Index i = 0; i < keys; ++i, key = hn::Add(key, splat<T>(1))) {
      T* const at = scores + i * width<T> + col;
      const auto visible = hn::And(hn::Ge(key, from), hn::Lt(key, to));
      hn::StoreU(hn::IfThenElse(visible, hn::LoadU(d, at), hidden_score<T>()), d, at);
    }
  }
}

/// Replaces the scores of `Count` keys by exp(score - max). It adds them to `sum` one key at a
/// time, so hidden keys at either end do not change how the sum rounds.
template <std::size_t Count, class T>
HWY_INLINE void exp_keys(T* scores, Vec<T> max, Vec<T>& sum) {
  const auto weights =
      exp_below<T>(KDISPATCH_EACH(hn::LoadU(Tag<T>(), scores + i * width<T>)), max);
  KDISPATCH_UNROLL
  for (std::size_t i = 0; i < Count; ++i) {
    hn::StoreU(weights[i], Tag<T>(), scores + i * width<T>);
    sum = hn::Add(sum, weights[i]);
  }
}

/// With a query in each lane, nothing is reduced across lanes.
template <class T>
void online_softmax_panel(T* scores, Index keys, Index cols, bool raw,
                          const OnlineSoftmax<T>& state) {
  assert(cols <= width<T> && cols % lanes<T> == 0);
  const Tag<T> d;
  for (Index col = 0; col < cols; col += lanes<T>) {
    T* const column = scores + col;
    const Vec<T> old_max = hn::LoadU(d, state.max + col);
    Chains<T> maxes(std::numeric_limits<T>::lowest());
    Chains<T> least(0);
    const auto scan = [&](Index key, std::size_t chain) KDISPATCH_LAMBDA {
      const Vec<T> score = hn::LoadU(d, column + key * width<T>);
      maxes[chain] = hn::Max(score, maxes[chain]);
      least[chain] = hn::Min(score, least[chain]);
    };
    Index key = 0;
    for (; key + Index{chains} <= keys; key += chains) {
      KDISPATCH_UNROLL
      for (std::size_t chain = 0; chain < chains; ++chain) scan(key + chain, chain);
    }
    for (; key < keys; ++key) scan(key, 0);
    const Vec<T> max = hn::Max(maxes.max(), old_max);

    // A score of NaN or of +inf makes the sum NaN by itself.
    Vec<T> sum = hn::IfThenElseZero(hn::Eq(least.min(), hidden_score<T>()),
                                    splat<T>(raw ? std::numeric_limits<T>::quiet_NaN() : 0));
    for (key = 0; key + Index{side_count} <= keys; key += side_count) {
      exp_keys<side_count>(column + key * width<T>, max, sum);
    }
    for (; key < keys; ++key) exp_keys<1>(column + key * width<T>, max, sum);

    const Vec<T> decay = exp_nonpositive<T>(hn::Sub(old_max, max));
    hn::StoreU(max, d, state.max + col);
    hn::StoreU(hn::MulAdd(hn::LoadU(d, state.sum + col), decay, sum), d, state.sum + col);
    if (!hn::AllTrue(d, hn::Eq(max, old_max))) {
      scale_columns(state.values + col, state.value_dim, decay);
    }
  }
}

template <class T>
void online_softmax_row(T* scores, Index keys, bool raw, const OnlineSoftmax<T>& state) {
  Vec<T> least = splat<T>(0);
  const T max = row_max(scores, keys, *state.max,
                        [&](Vec<T> score) KDISPATCH_LAMBDA { least = hn::Min(least, score); });
  if (raw && !hn::AllFalse(Tag<T>(), hn::Eq(least, hidden_score<T>()))) [[unlikely]]
    *state.sum = std::numeric_limits<T>::quiet_NaN();
  if (max != *state.max) {
    const T decay = hn::GetLane(exp_nonpositive<T>(splat(*state.max - max)));
    *state.max = max;
    *state.sum *= decay;
    scale_row(state.values, state.value_dim, decay);
  }
  *state.sum += exp_row(scores, scores, keys, max);
}

template <class T>
void scale_by(const T* x, const T* factors, T factor, T* y, Index count) {
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    const Vec<T> all =
        factors != nullptr ? hn::Mul(span.load(factors), splat(factor)) : splat(factor);
    span.store(hn::Mul(span.load(x), all), y);
  });
}

template <class T>
void blend(const T* a, T a_share, const T* b, T b_share, T* y, Index count) {
  for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
    span.store(hn::MulAdd(span.load(a), splat(a_share), hn::Mul(span.load(b), splat(b_share))), y);
  });
}

template <class T>
inline constexpr AttentionKernels<T> attention_table{
    rows_to_panel<T>,      panel_to_rows<T>, mark_overflows<T>, softcap<T>,
    add_or_hide<T>,        count_leading<T>, hide_outside<T>,   online_softmax_panel<T>,
    online_softmax_row<T>, scale_by<T>,      blend<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
