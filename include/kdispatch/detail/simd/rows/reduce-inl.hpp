// The sum, the mean and the maximum of rows, vectorised along a row or with a row in each lane.
#ifndef KDISPATCH_REDUCE_INL
#define KDISPATCH_REDUCE_INL

#include <array>
#include <cassert>
#include <limits>

#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Adds, or with `IsMax` takes the larger and keeps any NaN.
template <bool IsMax, class T>
struct Reducer {
  static constexpr T start = IsMax ? -std::numeric_limits<T>::infinity() : 0;
  /// Partial sums of at most so many terms limit the rounding error of a long row.
  static constexpr Index run = 256;

  /// What this makes of a NaN differs from target to target.
  static HWY_INLINE Vec<T> step_on_numbers(Vec<T> so_far, Vec<T> x) {
    return IsMax ? hn::Max(so_far, x) : hn::Add(so_far, x);
  }

  static HWY_INLINE Vec<T> step(Vec<T> so_far, Vec<T> x) {
    if constexpr (!IsMax) return step_on_numbers(so_far, x);
    return hn::IfThenElse(hn::Or(hn::Gt(x, so_far), hn::IsNaN(x)), x, so_far);
  }

  static HWY_INLINE T of_run(const T* x, Index count) {
    Chains<T> parts(start);
    // Noting NaN beside the maximum is quicker than `step`, whose instructions wait for each other.
    auto has_nan = hn::FirstN(Tag<T>(), 0);
    for_each_chained<T>(count, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
      const Vec<T> some = span.padded(span.load(x), start);
      parts[chain] = step_on_numbers(parts[chain], some);
      if constexpr (IsMax) has_nan = hn::Or(has_nan, hn::IsNaN(some));
    });
    const Vec<T> all = step(step(parts[0], parts[1]), step(parts[2], parts[3]));
    if constexpr (!IsMax) return sum_of(all);
    return hn::AllFalse(Tag<T>(), has_nan) ? max_of(all) : std::numeric_limits<T>::quiet_NaN();
  }

  static void along(Matrix<const T> x, Index rows, Index length, T divisor, Strided<T> y) {
    assert(x.col == 1 || length <= 1);
    const Index piece = IsMax ? length : run * lanes<T>;
    for (Index row = 0; row < rows; ++row) {
      double total = 0;
      for (Index first = 0; first < length; first += piece)
        total += of_run(&x(row, first), std::min(piece, length - first));
      y[row] = static_cast<T>(total / divisor);
    }
  }

  /// Takes `Count` elements of each of the `rows` into `partial`. Each of the `Count` is one
  /// stream of reads.
  template <int Count>
  static HWY_INLINE void sweep(Matrix<const T> x, Index rows, T* partial) {
    for_each_span<T>(rows, [&](auto span) KDISPATCH_LAMBDA {
      Vec<T> so_far = span.load(partial);
      KDISPATCH_UNROLL
      for (int i = 0; i < Count; ++i) so_far = step(so_far, span.load(x.data + i * x.col));
      span.store(so_far, partial);
    });
  }

  static void across(Matrix<const T> x, Index all_rows, Index length, T divisor, Strided<T> y) {
    assert(x.row == 1 && y.step == 1);
    constexpr int streams = 4;
    std::array<T, 16384 / sizeof(T)> partial;  // NOLINT(*-member-init)
    for (Index first = 0; first < all_rows; first += std::ssize(partial)) {
      const Range rows = Range{0, all_rows}.from(first, std::ssize(partial));
      T* const totals = &y[rows.begin];
      std::fill_n(totals, rows.size(), start);
      for (Index at = 0; at < length;) {
        const Index end = std::min(at + run, length);
        std::fill_n(partial.begin(), rows.size(), start);
        for (; at + streams <= end; at += streams)
          sweep<streams>(x.from(rows.begin, at), rows.size(), partial.data());
        for (; at < end; ++at) sweep<1>(x.from(rows.begin, at), rows.size(), partial.data());
        sweep<1>({partial.data(), 1, 0}, rows.size(), totals);
      }
      if (divisor == 1) continue;
      map_row(totals, totals, rows.size(),
              [&](Vec<T> sum) KDISPATCH_LAMBDA { return hn::Div(sum, splat(divisor)); });
    }
  }
};

template <class T, bool Across>
void reduce_matrix(Reduction reduction, Matrix<const T> x, Index rows, Index length, Strided<T> y) {
  const auto run = [&]<class R>(R /*reducer*/) {
    (Across ? R::across : R::along)(x, rows, length, reduction == Reduction::Mean ? length : 1, y);
  };
  reduction == Reduction::Max ? run(Reducer<true, T>()) : run(Reducer<false, T>());
}

template <class T>
inline constexpr ReduceKernels<T> reduce_table{reduce_matrix<T, false>, reduce_matrix<T, true>};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
