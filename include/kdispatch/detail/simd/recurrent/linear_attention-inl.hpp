// The two kernels of linear attention. Each vector lane holds one column of the state, so neither
// reduces across lanes. Both take `Count` vectors of columns through all the tokens of a chunk.
//
// With `Count` at 4, updating a row takes 4 vectors of the update, 4 of the output, 3 broadcasts
// and a temporary, which fit in 16 registers. Where reading the state in order matters more,
// `stream_tokens` doubles `Count`.
#ifndef KDISPATCH_LINEAR_ATTENTION_INL
#define KDISPATCH_LINEAR_ATTENTION_INL

#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/simd/rows/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Prefetches `Count` elements into L2. They need not exist.
template <Index Count, class T>
HWY_INLINE void prefetch_to_l2(const T* base, Index first) {
  const auto at = reinterpret_cast<std::uintptr_t>(base) + first * sizeof(T);
  KDISPATCH_UNROLL
  for (Index byte = 0; byte < Count * Index{sizeof(T)}; byte += cache_line)
    __builtin_prefetch(reinterpret_cast<const void*>(at + byte), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// The sums of all rows come first, so that their long chains of dependent steps overlap.
template <class T>
void normalize_rows(Matrix<const T> from, Matrix<T> to, Index rows, Index cols) {
  std::array<T, 16> factors;  // NOLINT(*-member-init)
  for (Index first = 0; first < rows; first += std::ssize(factors)) {
    const Range some = Range{0, rows}.from(first, std::ssize(factors));
    for (Index i = 0; i < some.size(); ++i) {
      const T* const x = &from(some.begin + i, 0);
      double squares = sum_of_squares(x, cols);
      if (std::isinf(squares))
        squares = std::inner_product(x, x + cols, x, 0.0, std::plus(), std::multiplies<double>());
      factors[i] = static_cast<T>(1 / std::sqrt(squares + normalize_epsilon));
    }
    for (Index i = 0; i < some.size(); ++i) {
      const Vec<T> factor = splat(factors[i]);
      map_row(&from(some.begin + i, 0), &to(some.begin + i, 0), cols,
              [&](Vec<T> x) KDISPATCH_LAMBDA { return hn::Mul(x, factor); });
    }
  }
}

template <class T, std::size_t Count, class Span>
HWY_INLINE void prefetch_upcoming(SpanGroup<T, Count, Span> group, const HeadChunk<T>& chunk,
                                  Index t) {
  if (t >= chunk.upcoming_tokens) return;
  for (const Matrix<const T>& rows : chunk.upcoming)
    prefetch_to_l2<Count * lanes<T>>(&rows(t, 0), group.span.offset);
}

/// The sum over j of `weights[j]` times row j of `rows`. Even and odd rows have sums of their own,
/// to hide the latency of a multiply-add. It calls `prefetch` once for each row.
template <class T, std::size_t Count, class Span, class Prefetch>
HWY_INLINE Vecs<T, Count> weighted_rows(SpanGroup<T, Count, Span> group, const T* weights,
                                        Matrix<const T> rows, Index count, Prefetch&& prefetch) {
  const auto plus_row = [&](const Vecs<T, Count>& sums, Index j) KDISPATCH_LAMBDA {
    prefetch();
    const Vec<T> weight = splat(weights[j]);
    return KDISPATCH_EACH(hn::MulAdd(weight, group.load(rows.data + j * rows.row, i), sums[i]));
  };
  Vecs<T, Count> even = KDISPATCH_EACH(((void)i, splat<T>(0)));
  Vecs<T, Count> odd = even;
  Index j = 0;
  for (; j + 2 <= count; j += 2) {
    even = plus_row(even, j);
    odd = plus_row(odd, j + 1);
  }
  if (j < count) even = plus_row(even, j);
  return KDISPATCH_EACH(hn::Add(even[i], odd[i]));
}

/// The first token passes over these columns of the state once, or under the delta rule twice. In
/// step with that, it prefetches as many elements of the next state.
template <bool Delta, class T, std::size_t Count, class Span>
HWY_INLINE void stream_columns(SpanGroup<T, Count, Span> group, const HeadChunk<T>& chunk,
                               const StreamedState<T>& state) {
  // A single pass over whole rows is in order, and the hardware prefetches it better.
  const bool prefetches = state.next != nullptr && (Delta || chunk.cols > Index{Count} * lanes<T>);
  Range ahead{group.span.offset * chunk.key_dim, 0};
  if (prefetches) ahead.end = ahead.begin + Index{Count} * lanes<T> * chunk.key_dim;
  const auto prefetch = [&]() KDISPATCH_LAMBDA {
    constexpr Index share = std::max<Index>(Count * lanes<T> / (Delta ? 2 : 1), 1);
    if (ahead.begin >= ahead.end) return;
    prefetch_to_l2<share>(state.next, ahead.begin);
    ahead.begin += share;
  };
  const Vec<T> scale = splat(chunk.scale);
  Matrix<const T> from = state.from;
  for (Index t = 0; t < chunk.tokens; ++t, from = state.to) {
    prefetch_upcoming(group, chunk, t);
    Vecs<T, Count> update = KDISPATCH_EACH(group.load(&chunk.v(t, 0), i));
    if constexpr (Delta) {
      const auto recalled = weighted_rows(group, &state.spare(t, 0), from, chunk.key_dim, prefetch);
      update = KDISPATCH_EACH(hn::Mul(splat(chunk.betas[t]), hn::Sub(update[i], recalled[i])));
    }
    const T* const k = &chunk.k(t, 0);
    const T* const q = &chunk.q(t, 0);
    Vecs<T, Count> out = KDISPATCH_EACH(((void)i, splat<T>(0)));
    for (Index row = 0; row < chunk.key_dim; ++row) {
      prefetch();
      const Vec<T> factor = splat(chunk.factors(t, row));
      const Vec<T> key = splat(k[row]);
      const Vec<T> query = splat(q[row]);
      KDISPATCH_UNROLL
      for (std::size_t i = 0; i < Count; ++i) {
        const Vec<T> decayed = in_register(hn::Mul(factor, group.load(&from(row, 0), i)));
        const Vec<T> updated = hn::MulAdd(key, update[i], decayed);
        group.store(updated, &state.to(row, 0), i);
        out[i] = hn::MulAdd(query, updated, out[i]);
      }
    }
    for (Index reader = 0; reader < chunk.readers; ++reader) {
      const Index row = reader * chunk.tokens + t;
      if (reader > 0)
        out = weighted_rows<T>(group, &chunk.q(row, 0), state.to, chunk.key_dim, [] {});
      group.store(KDISPATCH_EACH(hn::Mul(scale, out[i])), &chunk.out(row, 0));
    }
  }
}

template <class T>
void stream_tokens(const HeadChunk<T>& chunk_arg, const StreamedState<T>& state_arg) {
  const HeadChunk<T> chunk = chunk_arg;
  const StreamedState<T> state = state_arg;
  if (chunk.betas == nullptr) {
    // Wider groups take the 64 columns of Mamba-2's state at once, and so read it in order.
    return for_each_span_group<T, true>(chunk.cols, [&](auto group) KDISPATCH_LAMBDA {
      stream_columns<false>(group, chunk, state);
    });
  }
  // (D S)' k = S' (D k), so decaying the key saves a pass over the state.
  for (Index t = 0; t < chunk.tokens; ++t) {
    combine_rows<OpKind::Multiply, T>({&chunk.k(t, 0), 1},
                                      {&chunk.factors(t, 0), chunk.factors.col}, &state.spare(t, 0),
                                      chunk.key_dim);
  }
  const auto stream = [&](auto group)
                          KDISPATCH_LAMBDA { stream_columns<true>(group, chunk, state); };
  // One token waits on memory, which is faster in order. More tokens return to the same columns,
  // of which a narrower group stays in L1.
  if constexpr (target_isa == Isa::Avx512) {
    if (chunk.tokens == 1) return for_each_span_group<T, true>(chunk.cols, stream);
  }
  for_each_span_group<T>(chunk.cols, stream);
}

/// The scalars of the chunked form. They are products of the tokens' decay factors, and never
/// quotients, so a factor may be 0.
template <class T>
struct ChunkWeights {
  HWY_INLINE ChunkWeights(const HeadChunk<T>& chunk, const ChunkProducts<T>& products)
      : since_start(products.spare.data),
        since_token(&products.spare(1, 0)),
        of_keys(products.spare.from(2, 0)),
        of_queries(of_keys.from(chunk.tokens, 0)) {
    const auto decayed = [](Vec<T> so_far, T factor) KDISPATCH_LAMBDA {
      const Vec<T> product = hn::Mul(so_far, splat(factor));
      return hn::IfThenZeroElse(hn::Lt(product, splat<T>(least_decay_factor)), product);
    };
    std::fill_n(since_token, chunk.tokens, T{0});
    Vec<T> from_start = splat<T>(1);
    for (Index t = 0; t < chunk.tokens; ++t) {
      const T factor = chunk.factors(t, 0);
      from_start = decayed(from_start, factor);
      since_start[t] = hn::GetLane(from_start);
      map_row(since_token, since_token, chunk.tokens,
              [&](Vec<T> so_far) KDISPATCH_LAMBDA { return decayed(so_far, factor); });
      since_token[t] = 1;
      const auto weigh = [&](const T* dots, T* weights) KDISPATCH_LAMBDA {
        for_each_span<T>(chunk.tokens, [&](auto span) KDISPATCH_LAMBDA {
          span.store(hn::Mul(span.load(since_token), span.load(dots)), weights);
        });
      };
      if (chunk.betas != nullptr) weigh(&products.k_k(t, 0), &of_keys(t, 0));
      for (Index row = t; row < chunk.readers * chunk.tokens; row += chunk.tokens)
        weigh(&products.q_k(row, 0), &of_queries(row, 0));
    }
  }

  T* since_start;  ///< the decay of the old state up to each token
  T* since_token;  ///< the decay of each token's update up to the end of the chunk
  /// Element (t, j) is how much of token j's update the key or the query of token t reads.
  Matrix<T> of_keys;
  Matrix<T> of_queries;
};

template <class T, std::size_t Count, class Span>
HWY_INLINE void solve_columns(SpanGroup<T, Count, Span> group, const HeadChunk<T>& chunk,
                              const ChunkWeights<T>& weights, const ChunkProducts<T>& products) {
  const Matrix<T> updates = products.updates;
  // What token t reads from the old state, which `old` holds, and from the first `count` updates.
  const auto read = [&](Index t, const T* old, const T* row, Index count) KDISPATCH_LAMBDA {
    const auto added = weighted_rows<T>(group, row, updates, count, [] {});
    return KDISPATCH_EACH(hn::MulAdd(splat(weights.since_start[t]), group.load(old, i), added[i]));
  };
  for (Index t = 0; t < chunk.tokens; ++t) {
    prefetch_upcoming(group, chunk, t);
    Vecs<T, Count> update = KDISPATCH_EACH(group.load(&chunk.v(t, 0), i));
    if (chunk.betas != nullptr) {
      const auto recalled = read(t, &updates(t, 0), &weights.of_keys(t, 0), t);
      update = KDISPATCH_EACH(hn::Mul(splat(chunk.betas[t]), hn::Sub(update[i], recalled[i])));
    }
    group.store(update, &updates(t, 0));
    for (Index row = t; row < chunk.readers * chunk.tokens; row += chunk.tokens) {
      const auto out = read(t, &products.q_s(row, 0), &weights.of_queries(row, 0), t + 1);
      group.store(KDISPATCH_EACH(hn::Mul(splat(chunk.scale), out[i])), &chunk.out(row, 0));
    }
  }
  for (Index t = 0; t < chunk.tokens; ++t) {
    const Vec<T> decay = splat(weights.since_token[t]);
    group.store(KDISPATCH_EACH(hn::Mul(decay, group.load(&updates(t, 0), i))), &updates(t, 0));
  }
}

template <class T>
void solve_chunk(const HeadChunk<T>& chunk_arg, const ChunkProducts<T>& products_arg) {
  const HeadChunk<T> chunk = chunk_arg;
  const ChunkProducts<T> products = products_arg;
  const ChunkWeights<T> weights(chunk, products);
  for_each_span_group<T>(chunk.cols, [&](auto group) KDISPATCH_LAMBDA {
    solve_columns(group, chunk, weights, products);
  });
}

template <class T>
inline constexpr LinearAttentionKernels<T> linear_attention_table{
    normalize_rows<T>, activate_row<T>, stream_tokens<T>, solve_chunk<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
