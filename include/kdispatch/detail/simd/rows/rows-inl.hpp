// Softmax, the norms and arithmetic on one contiguous row, vectorised along the row. The
// reductions keep several independent accumulators (`Chains`) to hide the latency of an addition.
// Attention's softmax reuses `row_max`, `exp_row` and `scale_row`.
#ifndef KDISPATCH_ROWS_INL
#define KDISPATCH_ROWS_INL

#include <cassert>
#include <cmath>

#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/simd/activations-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE void scale_row(T* row, Index count, T factor) {
  map_row(row, row, count, [&](Vec<T> x) KDISPATCH_LAMBDA { return hn::Mul(x, splat(factor)); });
}

/// Returns the maximum of `floor` and the row, and calls `visit` with each vector. It may miss a
/// NaN, which the exponentials then propagate.
template <class T, class Visit>
HWY_INLINE T row_max(const T* x, Index count, T floor, const Visit& visit) {
  Chains<T> max(floor);
  for_each_chained<T>(count, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
    const Vec<T> values = span.padded(span.load(x), floor);
    max[chain] = hn::Max(values, max[chain]);
    visit(values);
  });
  return max_of(max.max());
}

/// Writes exp(x - max), and returns their sum.
template <class T>
HWY_NOINLINE T exp_row(const T* x, T* y, Index count, T max) {
  constexpr Index run = 256 * lanes<T>;  // partial sums limit a long row's rounding error
  T total = 0;
  for (Index first = 0; first < count; first += run) {
    Vec<T> sum = splat<T>(0);
    map_side_by_side(
        x + first, std::min(run, count - first),
        [&]<std::size_t Count>(const Vecs<T, Count>& scores) KDISPATCH_LAMBDA {
          // Lanes past the end of the row hold 0, which may be far above `max` and would overflow.
          if constexpr (Count == 1)
            return exp_below<T>(Vecs<T, 1>{at_most(scores[0], splat(max))}, splat(max));
          return exp_below<T>(scores, splat(max));
        },
        [&](auto span, Vec<T> weight) KDISPATCH_LAMBDA {
          span.store(weight, y + first);
          sum = hn::Add(sum, span.padded(weight, 0));
        });
    total += sum_of(sum);
  }
  return total;
}

template <class T>
void softmax_row(const T* x, T* y, Index count) {
  assert(count > 0);
  // A finite floor keeps a row of -inf from making NaN.
  const T sum = exp_row(x, y, count,
                        row_max(x, count, std::numeric_limits<T>::lowest(),
                                [](Vec<T> /*scores*/) KDISPATCH_LAMBDA {}));
  if (sum != 0) scale_row(y, count, 1 / sum);
}

/// Loads vectors of an `Operand` without a branch. For a value that repeats, it reads one vector of
/// copies again and again.
template <class T>
class OperandReader {
 public:
  HWY_INLINE explicit OperandReader(Operand<T> row)
      : data_(row.step == 0 ? copies_.data() : row.data), offset_mask_(-row.step) {
    assert(row.step == 0 || row.step == 1);
    if (row.step == 0) hn::StoreU(splat(*row.data), Tag<T>(), copies_.data());
  }
  OperandReader(const OperandReader&) = delete;
  OperandReader& operator=(const OperandReader&) = delete;

  template <class Span>
  HWY_INLINE Vec<T> operator()(Span span) const {
    span.offset &= offset_mask_;
    return span.load(data_);
  }

 private:
  std::array<T, lanes<T>> copies_;
  const T* data_;
  Index offset_mask_;
};

/// False if the squares behind a variance plus epsilon may have overflowed or underflowed.
template <class T>
HWY_INLINE bool is_in_range(T variance_eps) {
  return variance_eps >= min_safe_variance<T> && variance_eps <= std::numeric_limits<T>::max();
}

template <class T>
bool layer_norm_row(const T* x, Operand<T> gammas, Operand<T> betas, T* y, Index count,
                    double epsilon) {
  assert(count > 0 && epsilon >= 0);
  const T reciprocal = 1 / static_cast<T>(count);
  // The first pass computes the variance as E[x^2] - E[x]^2. That cancels if the mean exceeds the
  // standard deviation, so a second pass then subtracts the first one's mean from each element. The
  // mean of those deviations, `error`, is the rounding error of the first mean.
  Vec<T> rough_mean = splat<T>(0);
  T error = 0;
  T variance = 0;
  for (bool again = false;; again = true, rough_mean = splat(error)) {
    Chains<T> drift(0);
    Chains<T> squares(0);
    for_each_chained<T>(count, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
      const Vec<T> deviation = span.padded(hn::Sub(span.load(x), rough_mean), 0);
      drift[chain] = hn::Add(drift[chain], deviation);
      squares[chain] = hn::MulAdd(deviation, deviation, squares[chain]);
    });
    error = sum_of(drift.sum()) / static_cast<T>(count);
    const T mean_square = sum_of(squares.sum()) * reciprocal;
    variance = std::max<T>(mean_square - error * error, 0);
    if (std::isfinite(mean_square) && (again || error * error < variance)) break;
    if (again) return false;
  }
  const T variance_eps = variance + static_cast<T>(epsilon);
  if (!is_in_range(variance_eps)) return false;
  const Vec<T> scale = hn::Div(splat<T>(1), hn::Sqrt(splat(variance_eps)));

  const OperandReader<T> gamma(gammas);
  const OperandReader<T> beta(betas);
  for_each_chained<T>(count, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
    const Vec<T> deviation = hn::Sub(hn::Sub(span.load(x), rough_mean), splat(error));
    span.store(hn::MulAdd(hn::Mul(deviation, scale), gamma(span), beta(span)), y);
  });
  return true;
}

template <class T>
HWY_INLINE T sum_of_squares(const T* x, Index count) {
  Chains<T> squares(0);
  for_each_chained<T>(count, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
    const Vec<T> value = span.padded(span.load(x), 0);
    squares[chain] = hn::MulAdd(value, value, squares[chain]);
  });
  return sum_of(squares.sum());
}

template <class T>
bool rms_norm_row(const T* x, Operand<T> gammas, T* y, Index count, double epsilon) {
  assert(count > 0 && epsilon >= 0);
  const T reciprocal = 1 / static_cast<T>(count);
  const T variance_eps = sum_of_squares(x, count) * reciprocal + static_cast<T>(epsilon);
  if (!is_in_range(variance_eps)) return false;
  const Vec<T> scale = hn::Div(splat<T>(1), hn::Sqrt(splat(variance_eps)));
  const OperandReader<T> gamma(gammas);
  for_each_chained<T>(count, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
    span.store(hn::Mul(hn::Mul(span.load(x), scale), gamma(span)), y);
  });
  return true;
}

template <OpKind Kind, class T>
void combine_rows(Operand<T> a_row, Operand<T> b_row, T* y, Index count) {
  const OperandReader<T> a(a_row);
  const OperandReader<T> b(b_row);
  // The idle lanes of an edge would divide by 0, so division takes its edge in scalars.
  const Index in_vectors = Kind == OpKind::Divide ? round_down(count, lanes<T>) : count;
  for_each_chained<T>(in_vectors, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
    if constexpr (Kind == OpKind::Add) span.store(hn::Add(a(span), b(span)), y);
    if constexpr (Kind == OpKind::Subtract) span.store(hn::Sub(a(span), b(span)), y);
    if constexpr (Kind == OpKind::Multiply) span.store(hn::Mul(a(span), b(span)), y);
    if constexpr (Kind == OpKind::Divide) span.store(hn::Div(a(span), b(span)), y);
  });
  for (Index i = in_vectors; i < count; ++i) y[i] = combined<Kind>(a_row[i], b_row[i]);
}

template <class T>
inline constexpr RowKernels<T> row_table{softmax_row<T>,
                                         layer_norm_row<T>,
                                         rms_norm_row<T>,
                                         activate_row<T>,
                                         combine_rows<OpKind::Add, T>,
                                         combine_rows<OpKind::Subtract, T>,
                                         combine_rows<OpKind::Multiply, T>,
                                         combine_rows<OpKind::Divide, T>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
