// Softmax and the norms with one row in each vector lane, so that they need no horizontal
// reduction. They serve short rows, and rows that start one element apart; rows/across.hpp is the
// driver.
//
// A kernel works on `Count` vectors of rows at once and holds up to 3 values for each. That takes
// 12 registers, which leaves room for the constants of the exponential.
#ifndef KDISPATCH_ACROSS_INL
#define KDISPATCH_ACROSS_INL

#include <cassert>

#include "kdispatch/config/op_kind.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/simd/copy-inl.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T, std::size_t Count, class Span>
class RowsInLanes {
 public:
  HWY_INLINE RowsInLanes(const Across<T>& rows, Span span) : rows_(rows), span_(span) {}

  HWY_INLINE bool softmax() const {
    // A finite floor keeps a row of -inf from making NaN.
    Values max = all(std::numeric_limits<T>::lowest());
    for (Index at = 0; at < rows_.length; ++at) {
      const Values x = load(rows_.x, at);
      max = KDISPATCH_EACH(hn::Max(x[i], max[i]));
    }
    const Values total = sum([&](Index at, const Values& so_far) KDISPATCH_LAMBDA {
      const Values x = load(rows_.x, at);
      const Values weights = exp_nonpositive<T>(KDISPATCH_EACH(hn::Sub(x[i], max[i])));
      store(weights, at);
      return KDISPATCH_EACH(hn::Add(so_far[i], weights[i]));
    });
    // The largest term is 1, so the sum is below 1 only for a row of -inf, which must give zeros.
    const Values reciprocal = KDISPATCH_EACH(hn::Div(splat<T>(1), at_least(total[i], splat<T>(1))));
    for (Index at = 0; at < rows_.length; ++at) {
      const Values weights = load(rows_.y, at);
      store(KDISPATCH_EACH(hn::Mul(weights[i], reciprocal[i])), at);
    }
    return true;
  }

  /// `drift` sums the deviations from the computed mean. Their mean is that mean's rounding error,
  /// which is then subtracted, as in `layer_norm_row`.
  HWY_INLINE bool layer_norm() const {
    const Values rough_mean = mean([&](Index at, const Values& so_far) KDISPATCH_LAMBDA {
      const Values x = load(rows_.x, at);
      return KDISPATCH_EACH(hn::Add(so_far[i], x[i]));
    });
    Values drift = all(0);
    const Values mean_square = mean([&](Index at, const Values& so_far) KDISPATCH_LAMBDA {
      const Values x = load(rows_.x, at);
      const Values deviation = KDISPATCH_EACH(hn::Sub(x[i], rough_mean[i]));
      drift = KDISPATCH_EACH(hn::Add(drift[i], deviation[i]));
      return KDISPATCH_EACH(hn::MulAdd(deviation[i], deviation[i], so_far[i]));
    });
    const Values error = KDISPATCH_EACH(hn::Div(drift[i], splat(static_cast<T>(rows_.length))));
    const Values variance_eps = plus_epsilon(
        KDISPATCH_EACH(at_least(hn::NegMulAdd(error[i], error[i], mean_square[i]), splat<T>(0))));
    if (!is_in_range(variance_eps)) return false;
    const Values scale = inverse_root(variance_eps);
    for (Index at = 0; at < rows_.length; ++at) {
      const Values x = load(rows_.x, at);
      const Values gamma = parameter(rows_.gamma, at);
      const Values beta = parameter(rows_.beta, at);
      const Values deviation = KDISPATCH_EACH(hn::Sub(hn::Sub(x[i], rough_mean[i]), error[i]));
      store(KDISPATCH_EACH(hn::MulAdd(hn::Mul(deviation[i], scale[i]), gamma[i], beta[i])), at);
    }
    return true;
  }

  HWY_INLINE bool rms_norm() const {
    const Values mean_square = mean([&](Index at, const Values& so_far) KDISPATCH_LAMBDA {
      const Values x = load(rows_.x, at);
      return KDISPATCH_EACH(hn::MulAdd(x[i], x[i], so_far[i]));
    });
    const Values variance_eps = plus_epsilon(mean_square);
    if (!is_in_range(variance_eps)) return false;
    const Values scale = inverse_root(variance_eps);
    for (Index at = 0; at < rows_.length; ++at) {
      const Values x = load(rows_.x, at);
      const Values gamma = parameter(rows_.gamma, at);
      store(KDISPATCH_EACH(hn::Mul(hn::Mul(x[i], scale[i]), gamma[i])), at);
    }
    return true;
  }

 private:
  using Values = Vecs<T, Count>;

  static HWY_INLINE Values all(T value) { return KDISPATCH_EACH(((void)i, splat(value))); }

  /// The hardware does not prefetch short runs that lie far apart.
  static HWY_INLINE void prefetch(Matrix<const T> matrix, Index at) {
    prefetch_run(matrix.data + (at + 16) * matrix.row, Count * lanes<T>);
  }

  HWY_INLINE Values load(Matrix<const T> from, Index at) const {
    prefetch(from, at);
    return KDISPATCH_EACH(span_.load(from.data + at * from.row + i * lanes<T>));
  }

  HWY_INLINE Values parameter(Matrix<const T> from, Index at) const {
    return HWY_LIKELY(from.col == 0) ? all(from(at, 0)) : load(from, at);
  }

  HWY_INLINE void store(const Values& values, Index at) const {
    prefetch(rows_.y, at);
    KDISPATCH_UNROLL
    for (std::size_t i = 0; i < Count; ++i)
      span_.store(values[i], rows_.y.data + at * rows_.y.row + i * lanes<T>);
  }

  /// `add_term(at, so_far)` returns the new sums.
  template <class AddTerm>
  HWY_INLINE Values sum(const AddTerm& add_term) const {
    constexpr Index run = 256;  // partial sums limit the rounding error of a long row
    Values total = all(0);
    for (Index first = 0; first < rows_.length; first += run) {
      Values part = all(0);
      for (Index at = first; at < std::min(first + run, rows_.length); ++at)
        part = add_term(at, part);
      total = KDISPATCH_EACH(hn::Add(total[i], part[i]));
    }
    return total;
  }

  template <class AddTerm>
  HWY_INLINE Values mean(const AddTerm& add_term) const {
    const Vec<T> reciprocal = splat(1 / static_cast<T>(rows_.length));
    const Values total = sum(add_term);
    return KDISPATCH_EACH(hn::Mul(total[i], reciprocal));
  }

  HWY_INLINE Values plus_epsilon(const Values& squares) const {
    return KDISPATCH_EACH(hn::Add(squares[i], splat(static_cast<T>(rows_.epsilon))));
  }

  HWY_INLINE bool is_in_range(const Values& variance_eps) const {
    const Tag<T> d;
    Vec<T> total = variance_eps[0];
    KDISPATCH_UNROLL
    for (std::size_t i = 1; i < Count; ++i) total = hn::Add(total, variance_eps[i]);
    if (HWY_UNLIKELY(rows_.epsilon < min_safe_variance<T>)) {
      KDISPATCH_UNROLL
      for (std::size_t i = 0; i < Count; ++i) {
        if (!hn::AllTrue(d, hn::Ge(variance_eps[i], splat(min_safe_variance<T>)))) return false;
      }
    }
    return hn::AllTrue(d, hn::Le(total, splat(std::numeric_limits<T>::max())));
  }

  static HWY_INLINE Values inverse_root(const Values& variance_eps) {
    return KDISPATCH_EACH(hn::Div(splat<T>(1), hn::Sqrt(variance_eps[i])));
  }

  const Across<T> rows_;
  Span span_;
};

template <class T, OpKind Kind>
bool reduce_across(const Across<T>& rows) {
  assert(rows.length > 0 && rows.x.col == 1 && rows.y.col == 1);
  assert(rows.count > 0 && (rows.count <= lanes<T> || rows.count == Index{side_count} * lanes<T>));
  const auto run = [](const auto& in_lanes) KDISPATCH_LAMBDA {
    if constexpr (Kind == OpKind::Softmax) return in_lanes.softmax();
    if constexpr (Kind == OpKind::LayerNorm) return in_lanes.layer_norm();
    if constexpr (Kind == OpKind::RmsNorm) return in_lanes.rms_norm();
  };
  if constexpr (side_count > 1) {
    if (rows.count > lanes<T>) return run(RowsInLanes<T, side_count, WholeSpan<T>>(rows, {0}));
  }
  return run(RowsInLanes<T, 1, EdgeSpan<T>>(rows, {0, rows.count}));
}

/// Transposes rows to or from the kernels' layout. Dense rows of 2 or 3 elements are too short for
/// the block transpose, so they use interleaved loads and stores.
template <class T>
void copy_across(Matrix<const T> from, Matrix<T> to, Index rows, Index cols) {
  const bool deinterleaves = from.row == 1 && from.col == rows && to.col == 1;
  const bool interleaves = to.row == 1 && to.col == rows && from.col == 1;
  if (is_fallback || rows < 2 || rows > 3 || cols % lanes<T> != 0 ||
      !(deinterleaves || interleaves))
    return copy_matrix<T>(from, to, rows, cols);
  if constexpr (!is_fallback) {
    const Tag<T> d;
    for (Index col = 0; col < cols; col += lanes<T>) {
      if (deinterleaves) {
        Vecs<T, 3> v{splat<T>(0), splat<T>(0), splat<T>(0)};
        rows == 2 ? hn::LoadInterleaved2(d, &from(0, col), v[0], v[1])
                  : hn::LoadInterleaved3(d, &from(0, col), v[0], v[1], v[2]);
        hn::StoreU(v[0], d, &to(0, col));
        hn::StoreU(v[1], d, &to(1, col));
        if (rows == 3) hn::StoreU(v[2], d, &to(2, col));
      } else {
        const auto row = [&](Index at) KDISPATCH_LAMBDA { return hn::LoadU(d, &from(at, col)); };
        rows == 2 ? hn::StoreInterleaved2(row(0), row(1), d, &to(0, col))
                  : hn::StoreInterleaved3(row(0), row(1), row(2), d, &to(0, col));
      }
    }
  }
}

template <class T>
inline constexpr AcrossKernels<T> across_table{lanes<T>,
                                               side_count* lanes<T>,
                                               reduce_across<T, OpKind::Softmax>,
                                               reduce_across<T, OpKind::LayerNorm>,
                                               reduce_across<T, OpKind::RmsNorm>,
                                               copy_across<T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
