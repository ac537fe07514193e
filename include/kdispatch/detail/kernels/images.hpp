// The contract between the drivers of group norm and resizing and their micro-kernels.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kdispatch/base/image.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// The sums of x - pivot (`drift`) and of its square. The pivot is an estimate of the mean.
struct Moments {
  double drift = 0;
  double squares = 0;
};

/// y = activation((x - pivot) * scale + shift), on contiguous rows. `y` may be `x`.
template <class T>
struct NormBlock {
  Index rows;
  Index cols;
  Matrix<const T> x;
  Matrix<T> y;
  /// These three have a value for each channel.
  const T* pivots;
  const T* scales;
  const T* shifts;
  Activator<T> activation;
};

/// For the `*_planes` kernels each row of a block is a channel, and for `*_pixels` each column is.
template <class T>
struct GroupNormKernels {
  /// Returns the moments of the whole block, about its first pivot.
  Moments (*sum_planes)(const NormBlock<T>& block);
  void (*scale_planes)(const NormBlock<T>& block);
  /// Writes the moments of each channel.
  void (*sum_pixels)(const NormBlock<T>& block, T* drifts, T* squares);
  void (*scale_pixels)(const NormBlock<T>& block);
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
};

/// The two inputs that an output blends along one axis: `weight` times the second, plus 1 -
/// `weight` times the first. If one input is enough, both name it, so that a neighbour's NaN stays
/// out.
struct Sample {
  Index first;
  Index second;
  float weight;
};

/// The most vectors of an input row that one vector of a line picks its elements from.
inline constexpr Index most_window_vectors = 4;

/// The horizontal sample of each element of a line, padded to whole vectors.
template <class T>
struct LineTable {
  std::array<Index*, 2> offsets;  ///< from the start of an input row
  T* weights;
  /// If input rows are contiguous, each vector of the line shuffles its elements out of a window of
  /// `window_vectors` input vectors. `starts` locates the windows, and `places` the elements in
  /// them.
  Index* starts;
  std::array<std::int32_t*, 2> places;
  Index window_vectors = 0;
  Index window_rows = 0;  ///< the input rows, from the top, whose windows may be read
};

/// Some rows and columns of the output. Each input row that they need is resized to a line, and
/// each output row comes from one line or two.
template <class T>
struct ResizeBlock {
  Image<const T> x;
  Image<T> y;  ///< starts at the first of `rows` and `cols`; its channels are contiguous
  Index channels;
  std::span<const Sample> rows;
  std::span<const Sample> cols;
  bool blends;
  /// Null if the channels of x are contiguous too, and fill a vector, so that no table is needed.
  const LineTable<T>* table;
  std::array<T*, 3> lines;  ///< scratch, of whole vectors
};

template <class T>
using ResizeKernel = void (*)(const ResizeBlock<T>& block);

// Defined in simd/tables.hpp.
template <class T>
const GroupNormKernels<T>& group_norm_kernels(Isa isa);
template <class T>
ResizeKernel<T> resize_kernel(Isa isa);

}  // namespace kdispatch::detail
