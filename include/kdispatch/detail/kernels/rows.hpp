// The contract of the row kernels and the rotary embedding.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// From this on, a norm's mean square plus its epsilon loses nothing to squares that vanish.
template <class T>
inline constexpr T min_safe_variance =
    std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();

/// Each takes one contiguous row, and `y` may be an input.
template <class T>
struct RowKernels {
  void (*softmax)(const T* x, T* y, Index count);
  /// These two write nothing, and return false, if the squares overflow or vanish.
  bool (*layer_norm)(const T* x, const T* gamma, const T* beta, T* y, Index count, double epsilon);
  bool (*rms_norm)(const T* x, const T* gamma, T* y, Index count, double epsilon);
  void (*activate)(const T* x, T* y, Index count, Activator<T> activation);
  void (*add)(const T* a, const T* b, T* y, Index count);
  void (*multiply)(const T* a, const T* b, T* y, Index count);
};

/// `count` rows that lie side by side: element i of each is in row i of `x` and of `y`.
template <class T>
struct Across {
  Index length;
  Index count;  ///< the kernels' `width`, or at most their `lanes`
  Matrix<const T> x;
  Matrix<T> y;
  Matrix<const T> gamma;  ///< a column, as is `beta`
  Matrix<const T> beta;
  double epsilon = 0;
};

/// The reducing kernels with a row in each lane. They return as those above do.
template <class T>
struct AcrossKernels {
  Index lanes;
  Index width;
  bool (*softmax)(const Across<T>& rows);
  bool (*layer_norm)(const Across<T>& rows);
  bool (*rms_norm)(const Across<T>& rows);
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
};

/// For top_k. The lesser of two comes first in its result.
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

  Key key;  ///< in the order of the scores, with NaN on top
  Index index;
};

/// The progress of top_k along one row.
template <class T>
struct SieveState {
  /// A kernel may write this many candidates past `capacity`, and as many maxima past k.
  static constexpr Index spare = 16;

  Candidate<T>* kept;
  Index capacity;
  T threshold;             ///< a score that k others reach
  bool keeps_ties = true;  ///< whether a score that equals the bar may still be among the first k
  Index at = 0;
  Index found = 0;
};

/// These take a contiguous row of `count` scores.
template <class T>
struct SieveKernels {
  /// Returns a score that at least k of the row reach, and not many more. `maxima` is scratch.
  T (*threshold)(const T* x, Index count, Index k, T* maxima);
  /// Adds the scores that pass the bar to the candidates, in order, until the row or the room ends.
  void (*sift)(const T* x, Index count, SieveState<T>& state);
};

template <class T>
struct RopeKernels {
  /// On entry, `sines` holds the angles as fractions of a turn in [-0.5, 0.5].
  void (*sin_cos)(T* sines, T* cosines, Index count);
  /// Rotate `count` elements; `y` may be `x`. Halves take an angle for each pair. Neighbours take
  /// one for each element, negated for the first of a pair.
  void (*rotate_halves)(const T* x, T* y, const T* sines, const T* cosines, Index count);
  void (*rotate_interleaved)(const T* x, T* y, const T* sines, const T* cosines, Index count);
};

// Defined in simd/tables.hpp.
template <class T>
const RowKernels<T>& row_kernels(Isa isa);
template <class T>
const AcrossKernels<T>& across_kernels(Isa isa);
template <class T>
const SieveKernels<T>& sieve_kernels(Isa isa);
template <class T>
const RopeKernels<T>& rope_kernels(Isa isa);

}  // namespace kdispatch::detail
