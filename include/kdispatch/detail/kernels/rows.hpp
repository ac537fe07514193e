// The contracts of the kernels that work on rows: softmax, the norms, the elementwise ops,
// reductions, `top_k` and the rotary embedding. Each is a table of function pointers, so that a
// driver is compiled once for all instruction sets. The kernels are in simd/rows/, and their scalar
// forms in rows/.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/config/op_kind.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// If a norm's variance plus epsilon is at least this, squares that underflow cannot affect it.
template <class T>
inline constexpr T min_safe_variance =
    std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();

/// A row of a norm's parameters, or of an input of arithmetic. A SIMD kernel needs its step to be
/// 1, or 0 for one value that repeats.
template <class T>
using Operand = Strided<const T>;

/// `Kind` is one of the four kinds of arithmetic.
template <OpKind Kind, class T>
T combined(T a, T b) {
  if constexpr (Kind == OpKind::Add) return a + b;
  if constexpr (Kind == OpKind::Subtract) return a - b;
  if constexpr (Kind == OpKind::Multiply) return a * b;
  if constexpr (Kind == OpKind::Divide) return a / b;
}

/// Each kernel takes one contiguous row, and `y` may be the same as an input. Softmax and the norms
/// need `count > 0`.
template <class T>
struct RowKernels {
  void (*softmax)(const T* x, T* y, Index count);
  /// The norms write nothing, and return false, if the squares overflow or underflow. The driver
  /// then uses the scalar form.
  bool (*layer_norm)(const T* x, Operand<T> gamma, Operand<T> beta, T* y, Index count,
                     double epsilon);
  bool (*rms_norm)(const T* x, Operand<T> gamma, T* y, Index count, double epsilon);
  void (*activate)(const T* x, T* y, Index count, Activator<T> activation);
  using Arithmetic = void (*)(Operand<T> a, Operand<T> b, T* y, Index count);
  Arithmetic add;
  Arithmetic subtract;
  Arithmetic multiply;
  Arithmetic divide;
};

enum class Reduction : std::uint8_t { Sum, Mean, Max };

/// Reduces each of the `rows` of `x` to one element of `y`. A maximum is NaN if any element is, and
/// only a sum may have a `length` of 0.
template <class T>
using ReduceKernel = void (*)(Reduction reduction, Matrix<const T> x, Index rows, Index length,
                              Strided<T> y);

template <class T>
struct ReduceKernels {
  ReduceKernel<T> along;   ///< for a column stride of 1
  ReduceKernel<T> across;  ///< for a row stride of 1, and a contiguous `y`
};

/// The arguments of a kernel that takes one row in each vector lane. It normalises `count` rows of
/// `length` elements, which are the columns of `x` and `y`. Both have a column stride of 1.
template <class T>
struct Across {
  Index length;
  Index count;  ///< the kernels' `width`, or at most their `lanes`
  Matrix<const T> x;
  Matrix<T> y;
  Matrix<const T> gamma;  ///< Its column stride is 0 or 1, as is that of `beta`.
  Matrix<const T> beta;
  double epsilon = 0;
};

/// Softmax and the norms with one row in each lane. A kernel returns false if it declines the rows,
/// as in `RowKernels`.
template <class T>
struct AcrossKernels {
  /// The rows that fit one vector, and the rows that the kernels take at full speed.
  Index lanes;
  Index width;
  bool (*softmax)(const Across<T>& rows);
  bool (*layer_norm)(const Across<T>& rows);
  bool (*rms_norm)(const Across<T>& rows);
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
};

/// A score that may be among the top k, and its index in the row. Candidates sort best first, and
/// equal scores by ascending index.
template <class T>
struct Candidate {
  using Key = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  Candidate(T score, Index at) : index(at) {
    constexpr Key most = std::numeric_limits<Key>::max();
    const auto bits = std::bit_cast<Key>(score);
    const Key size = bits & most;
    key = size > std::bit_cast<Key>(std::numeric_limits<T>::infinity()) ? most
          : bits < 0                                                    ? -size
                                                                        : size;
  }

  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }

  Key key;  ///< an integer that orders as the scores do, with NaN highest
  Index index;
};

/// The progress of top_k along one row.
template <class T>
struct SieveState {
  /// A kernel may write this many candidates past `capacity`, and as many maxima past k.
  static constexpr Index spare = 16;

  Candidate<T>* kept;
  Index capacity;
  T threshold;             ///< a value that at least k scores reach
  bool keeps_ties = true;  ///< true if a score at the threshold may still be in the top k
  Index at = 0;
  Index found = 0;
};

/// The kernels of `top_k`, which filter a contiguous row of `count` scores down to a few
/// candidates.
template <class T>
struct SieveKernels {
  /// Returns a score that at least k of the row reach, and not many more. `maxima` is scratch.
  T (*threshold)(const T* x, Index count, Index k, T* maxima);
  /// Appends the scores that pass the threshold to the candidates, from index `at` on, until the
  /// row ends or `found` reaches the capacity.
  void (*sift)(const T* x, Index count, SieveState<T>& state);
};

template <class T>
struct RopeKernels {
  /// On entry, `sines` holds the angles as fractions of a turn in [-0.5, 0.5].
  void (*sin_cos)(T* sines, T* cosines, Index count);
  /// These rotate an even `count` of elements, and `y` may be `x`. `rotate_halves` pairs element i
  /// with i + count / 2, and takes one angle for each pair. `rotate_interleaved` pairs adjacent
  /// elements, and takes one angle for each element, negated for the first of a pair.
  void (*rotate_halves)(const T* x, T* y, const T* sines, const T* cosines, Index count);
  void (*rotate_interleaved)(const T* x, T* y, const T* sines, const T* cosines, Index count);
};

// Defined in simd/tables.hpp.
template <class T>
const RowKernels<T>& row_kernels(Isa isa);
template <class T>
const AcrossKernels<T>& across_kernels(Isa isa);
template <class T>
const ReduceKernels<T>& reduce_kernels(Isa isa);
template <class T>
const SieveKernels<T>& sieve_kernels(Isa isa);
template <class T>
const RopeKernels<T>& rope_kernels(Isa isa);

}  // namespace kdispatch::detail
