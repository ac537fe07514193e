// The contract of the kernels for group norm and resizing.
#pragma once

#include <array>
#include <cassert>
#include <cstdint>
#include <span>

#include "kdispatch/base/image.hpp"
#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

/// Of the deviations from a pivot, and of their squares.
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

/// A channel is a row for the first two, and a column for the others.
template <class T>
struct GroupNormKernels {
  /// Over the whole block, which has one pivot.
  Moments (*sum_planes)(const NormBlock<T>& block);
  void (*scale_planes)(const NormBlock<T>& block);
  /// For each channel.
  void (*sum_pixels)(const NormBlock<T>& block, T* drifts, T* squares);
  void (*scale_pixels)(const NormBlock<T>& block);
  void (*copy)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
};

/// The two inputs of an output along one axis. The second has `weight`, and the first the rest.
/// Where one is enough, both are that one, so that a neighbour's NaN stays out.
struct Sample {
  Index first;
  Index second;
  float weight;
};

/// The most vectors of an input row that one vector of a line picks its elements from.
inline constexpr Index most_window_vectors = 4;

/// The columns' samples for each element of a line, up to whole vectors.
template <class T>
struct LineTable {
  std::array<Index*, 2> offsets;  ///< from the start of an input row
  T* weights;
  /// The same for contiguous rows: each vector has a window, and its elements lie within that.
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
  Image<T> y;  ///< from the first of those rows and columns; its channels are contiguous
  Index channels;
  std::span<const Sample> rows;
  std::span<const Sample> cols;
  bool blends;
  /// Null if the channels of x are contiguous too, and go a vector at a time.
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
