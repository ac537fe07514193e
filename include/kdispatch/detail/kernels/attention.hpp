// The contracts of attention's micro-kernels: the tables of function pointers through which the
// drivers call the code for one instruction set. The rules in matmul.hpp hold here too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/plan/machine.hpp"

namespace kdispatch::detail {

/// The state of an online softmax. For each query it holds the largest score so far, the sum of
/// exp(score - max), and the sum of the values under those weights. `max` starts at the lowest
/// finite number.
template <class T>
struct OnlineSoftmax {
  T* max;
  T* sum;
  T* values;
  Index value_dim;
};

/// The steps around attention's two products. A panel here is [depth, panel_width], with one query
/// in each column. Its `cols` are a whole number of vectors.
template <class T>
struct AttentionKernels {
  /// Makes column j of the panel `scale` times the contiguous `rows[j]`.
  void (*rows_to_panel)(const T* const* rows, Index count, Index depth, T scale, T* panel);
  /// Writes column j of `state.values`, divided by its sum, to `rows[j]`, or zeros if that sum is
  /// 0. The sum of a column that is not finite becomes NaN. Returns true if all the sums are
  /// positive.
  bool (*panel_to_rows)(const OnlineSoftmax<T>& state, T* const* rows, Index count);
  /// Turns each infinite score into NaN. This kernel and the next two take either a panel or a
  /// single row of any length.
  void (*mark_overflows)(T* scores, Index rows, Index cols);
  /// score = cap * tanh(score / cap)
  void (*softcap)(T* scores, Index rows, Index cols, T cap);
  /// score += addend, except that an addend of -inf gives -inf even for a score of NaN.
  void (*add_or_hide)(T* scores, const T* addends, Index rows, Index cols);
  /// How many elements at the start equal `value`.
  Index (*leading)(const T* x, Index count, T value);
  /// Sets the scores of column j to -inf for the keys outside [first[j], end[j]).
  void (*hide_outside)(T* scores, Index keys, Index cols, const T* first, const T* end);
  /// One step of the online softmax, for a panel or for one row: replaces each score by its weight,
  /// exp(score - max), and rescales the state to the new max. `raw` says that no mask, bias or cap
  /// touched the scores. A score of -inf can then only be an overflow, and makes the sum NaN.
  void (*online_softmax_panel)(T* scores, Index keys, Index cols, bool raw,
                               const OnlineSoftmax<T>& state);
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

/// The rows of K or of V in one key block, page by page.
struct CacheRows {
  std::span<const PageRows> pages{};
  /// The rows in all the pages together.
  Index count = 0;
  /// The distance between two rows of a page, in bytes.
  Index stride = 0;
  /// The size of a row, whose elements are contiguous.
  Index bytes = 0;
};

/// A score kernel may write this many scores past the last.
inline constexpr Index spare_scores = 3;

/// The operands of one of decode's products. A is a few rows of queries if `cached` is K, and of
/// softmax weights if it is V.
struct DecodeBlock {
  Index rows;
  Index dim;
  AnyMatrix a;            ///< floats, or words of two 16-bit integers; column stride 1
  const float* a_scales;  ///< of each row of integers
  CacheRows cached;
  Matrix<float> result;  ///< column stride 1
  CacheRows ahead;       ///< what is needed next, and so prefetched
};

/// Decode's two products. No result depends on where the pages begin and end.
struct DecodeKernels {
  /// result = A * K'. The caller applies the scales of A and of K.
  void (*score)(const DecodeBlock& block);
  /// result += A * V
  void (*add_values)(const DecodeBlock& block);
};

/// Quantizes the rows of `x` to integers, packed in 32-bit words. Each row gets a scale that maps
/// its largest magnitude to `limit`. That scale is NaN unless all of the row is finite.
using RowRounder = void (*)(Matrix<const float> x, Index rows, Index cols, float limit,
                            Matrix<std::int32_t> words, float* scales);

/// The kernels that depend on the element type of K and V.
struct CacheKernels {
  DecodeKernels floats;
  /// These two copy rows with any strides. `gather` keeps the type and writes dense rows, and
  /// `widen` converts to floats.
  void (*gather)(AnyMatrix from, std::byte* to, Index rows, Index cols);
  void (*widen)(AnyMatrix from, Matrix<float> to, Index rows, Index cols);
  /// The products of an 8-bit cache with an A of 16-bit integers, and the kernel that rounds A.
  /// They are null unless `multiplies_pairs(isa)`, and the rows must fill whole vectors.
  DecodeKernels integers{};
  RowRounder round = nullptr;
};

/// A panel of queries in 8 bits, in groups of 16 columns. Each 32-bit word holds four consecutive
/// codes of one column.
struct BytePanel {
  std::int32_t* words;
  /// The distance between two groups of columns, in words.
  Index stride;
  float* scales;  ///< of each column
  /// The first value of each column's sums. It cancels the 128 that is added to the codes of the
  /// keys to make them unsigned.
  std::int32_t* starts;
};

/// The operands of scores = K * Q' in 8 bits. The kernel may read `spare_rows` rows past the end of
/// K.
struct ByteScores {
  static constexpr Index spare_rows = 7;

  Index rows;
  Index cols;  ///< whole vectors
  Index words;
  const std::int32_t* keys;
  const float* key_scales;
  BytePanel queries;
  float* scores;  ///< a panel
};

/// The operands of C = A * B, or of C += A * B if `adds`, over one block of 16-bit codes (q16.hpp).
struct Q16PanelBlock {
  Index rows;
  Index cols;  ///< whole vectors
  Index depth;
  Matrix<const std::byte> a;        ///< words of two codes, with strides in bytes
  Matrix<const std::byte> headers;  ///< a `Q16RowHeader` for each row
  const std::byte* b;
  Index panel_bytes;
  float* c;  ///< a panel
  bool adds;
};

/// The codes of a block of values are at most this, so that those of 128 keys stay within
/// `q16_norm_limit`. It is a multiple of 127, so the codes of an 8-bit cache stay exact.
inline constexpr float value_limit = 32 * 127;

/// Prefill's two products in integers, with the kernels that round their operands.
struct IntegerKernels : Q16Rounders {
  void (*multiply)(const Q16PanelBlock& block);
  /// Rounds each row of V by its largest magnitude, which goes to `ranges`. A word has an element
  /// of each of two rows. The last row is repeated up to a whole step, and the rows of `words` must
  /// hold whole vectors.
  void (*round_values)(Matrix<const float> v, Index rows, Index cols, Matrix<std::int32_t> words,
                       float* ranges);
  /// Writes a header with a scale of 1 / `value_limit` for each column of so many `steps` of those
  /// words. Both must have room for whole vectors.
  void (*value_headers)(Matrix<const std::int32_t> words, Index steps, Index cols,
                        Q16RowHeader* headers);

  // The scores in 8 bits. These are null without VNNI.
  RowRounder round_keys = nullptr;
  void (*round_queries)(const float* panel, Index depth, Index cols, const BytePanel& to) = nullptr;
  void (*score)(const ByteScores& block) = nullptr;
};

// Defined in simd/tables.hpp.
template <class T>
const AttentionKernels<T>& attention_kernels(Isa isa);
template <class B>
CacheKernels cache_kernels(KernelChoice integers);
/// All null unless `multiplies_pairs(isa)`.
template <class T>
IntegerKernels integer_kernels(KernelChoice q16);

/// The tables that native attention calls. Only these know the type of the cache and the
/// instruction set, so the drivers compile once.
struct AttentionToolbox {
  const AttentionKernels<float>& softmax;
  const MatmulKernels<float>& matmul;
  CacheKernels cache;
  IntegerKernels integers;
};

}  // namespace kdispatch::detail
