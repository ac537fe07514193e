// The contracts of attention's kernels, under the rules of matmul.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

/// Online softmax: for each query, the largest score so far, the sum of exp(score - max), and the
/// values weighted likewise. `max` starts at the lowest finite number.
template <class T>
struct OnlineSoftmax {
  T* max;
  T* sum;
  T* values;
  Index value_dim;
};

/// A panel here is [depth, panel_width], with a query in each column; `cols` is whole vectors.
template <class T>
struct AttentionKernels {
  /// Makes column j of the panel `scale` times the contiguous `rows[j]`.
  void (*rows_to_panel)(const T* const* rows, Index count, Index depth, T scale, T* panel);
  /// Writes each column of the panel, divided by its sum, to `rows[j]`; zeros for a sum of 0. The
  /// sum of a column that is not finite becomes NaN. Returns whether all the sums are positive.
  bool (*panel_to_rows)(const OnlineSoftmax<T>& state, T* const* rows, Index count);
  /// These three take a panel, or one row of any length. The first turns each infinity into NaN.
  /// An addend of -inf hides any score.
  void (*mark_overflows)(T* scores, Index rows, Index cols);
  void (*softcap)(T* scores, Index rows, Index cols, T cap);
  void (*add_or_hide)(T* scores, const T* addends, Index rows, Index cols);
  /// How many elements at the start equal `value`.
  Index (*leading)(const T* x, Index count, T value);
  /// Hides the keys of column j that are outside [first[j], end[j]).
  void (*hide_outside)(T* scores, Index keys, Index cols, const T* first, const T* end);
  /// Turn scores into weights, and rescale the state to the new max: for a panel, and for a row.
  /// If a row is `raw`, with no mask, bias or cap, a score of -inf can only have overflowed, and
  /// makes the sum NaN.
  void (*online_softmax_panel)(T* scores, Index keys, Index cols, const OnlineSoftmax<T>& state);
  void (*online_softmax_row)(T* scores, Index keys, bool raw, const OnlineSoftmax<T>& state);
  /// y = x * factor, and times `factors` too unless that is null. `y` may be `x`.
  void (*scale)(const T* x, const T* factors, T factor, T* y, Index count);
  /// y = a * a_share + b * b_share. `y` may be either.
  void (*blend)(const T* a, T a_share, const T* b, T b_share, T* y, Index count);
};

/// Consecutive rows of K or of V, within one page.
struct PageRows {
  const std::byte* first;
  Index count;
};

struct CacheRows {
  std::span<const PageRows> pages{};
  Index count = 0;   ///< in all the runs
  Index stride = 0;  ///< between the rows of a run, in bytes
  Index bytes = 0;   ///< of a row, which is contiguous
};

/// A score kernel may write this many scores past the last.
inline constexpr Index spare_scores = 3;

/// A few rows of queries or of weights against some rows of K or V.
struct DecodeBlock {
  Index rows;
  Index dim;
  AnyMatrix a;            ///< floats, or words of two 16-bit integers; column stride 1
  const float* a_scales;  ///< of each row of integers
  CacheRows cached;
  Matrix<float> result;  ///< column stride 1
  CacheRows ahead;       ///< what is needed next, and so prefetched
};

/// No result depends on how the keys are cut into runs.
struct DecodeKernels {
  /// result = A * K'. It leaves the scales to the caller.
  void (*score)(const DecodeBlock& block);
  /// result += A * V
  void (*add_values)(const DecodeBlock& block);
};

/// Rounding gives each row or column a scale, so that its largest magnitude becomes `limit`. That
/// scale is NaN unless all of its elements are finite.
using RowRounder = void (*)(Matrix<const float> x, Index rows, Index cols, float limit,
                            Matrix<std::int32_t> words, float* scales);

/// For one type of K and V.
struct CacheKernels {
  DecodeKernels floats;
  /// These two take any strides. The first keeps the type, and writes dense rows.
  void (*gather)(AnyMatrix from, std::byte* to, Index rows, Index cols);
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols);
  /// For 8 bits, if `multiplies_pairs`: against rows of 16-bit integers that fill whole vectors.
  DecodeKernels integers{};
  RowRounder round = nullptr;
};

/// A panel of words that each hold a column's next few integers, 16 columns at a time.
struct WordPanel {
  std::int32_t* words;
  Index stride;          ///< between those groups of columns
  float* scales;         ///< of each column
  std::int32_t* starts;  ///< with bytes, what takes the offset of A's codes off each column's sums
};

/// C = A * B, or C += that, for words of integers along K. It may read `spare_rows` rows of A past
/// the last.
struct WordBlock {
  static constexpr Index spare_rows = 7;

  Index rows;
  Index cols;  ///< whole vectors
  Index words;
  Matrix<const std::int32_t> a;
  const float* a_scales;  ///< of each row, or null
  WordPanel b;
  float* c;  ///< a panel
  bool adds;
};

/// One of prefill's products.
struct WordKernels {
  Index codes;  ///< in a word: two of 16 bits, or four of 8
  RowRounder round_a;
  /// Row i of the panel counts `factors[i]` times, unless that is null.
  void (*round_b)(const float* panel, Index depth, Index cols, const float* factors, float limit,
                  const WordPanel& to);
  void (*multiply)(const WordBlock& block);
};

struct IntegerKernels {
  /// A is K, whose words run along its rows.
  WordKernels scores;
  /// A is V', so a word has an element of each of two of V's rows.
  WordKernels values;
};

// Defined in simd/tables.hpp.
template <class T>
const AttentionKernels<T>& attention_kernels(Isa isa);
template <class B>
CacheKernels cache_kernels(Isa isa);
/// All null unless `multiplies_pairs(isa)`.
template <class T>
IntegerKernels integer_kernels(Isa isa);

}  // namespace kdispatch::detail
