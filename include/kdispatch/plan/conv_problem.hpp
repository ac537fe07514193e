// The shapes of the convolutions, as a caller can state them without operands, and their checks.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/plan/sliding_axis.hpp"
#include "kdispatch/types/window.hpp"

namespace kdispatch {

/// How a convolution's images lie in memory.
enum class ImageLayout : std::uint8_t {
  ChannelsLast,   ///< NHWC: a pixel's channels are adjacent
  ChannelsFirst,  ///< NCHW: each channel is a plane
  Strided,        ///< the pixels are not evenly spaced, as in a crop
};

/// What a convolution is given as its weights.
enum class ConvWeightsForm : std::uint8_t {
  Raw,                 ///< a view
  Packed,              ///< `PackedConvWeights` without a Winograd form
  PackedWithWinograd,  ///< `PackedConvWeights` with one, if the filter allows it
};

/// The shape of a call of `conv2d`.
struct ConvProblem {
  Index batch = 1;           ///< the images
  Index in_channels = 0;     ///< of all groups together
  Index out_channels = 0;    ///< of all groups together
  HeightWidth image = 0;     ///< the size of the input
  HeightWidth filter = 1;    ///< the size of the filter
  HeightWidth stride = 1;    ///< as in `ConvOptions`
  Padding padding{};         ///< as in `ConvOptions`
  HeightWidth dilation = 1;  ///< as in `ConvOptions`
  Index groups = 1;          ///< as in `ConvOptions`
  /// How the images lie in memory.
  ImageLayout layout = ImageLayout::ChannelsLast;
  /// The form that the weights are given in.
  ConvWeightsForm weights = ConvWeightsForm::PackedWithWinograd;

  /// True if all fields are equal.
  friend constexpr bool operator==(const ConvProblem&, const ConvProblem&) = default;
};

/// `conv2d` with `QuantizedConvWeights`, whatever `conv.weights` says.
struct QuantizedConvProblem {
  ConvProblem conv{};                 ///< the shape of the call
  bool quantize_activations = false;  ///< as in `ConvOptions`

  /// True if all fields are equal.
  friend constexpr bool operator==(const QuantizedConvProblem&,
                                   const QuantizedConvProblem&) = default;
};

/// The shape of a call of `conv_transpose2d`.
struct ConvTransposeProblem {
  ConvProblem conv{};              ///< the call's own input, filter and options
  HeightWidth output_padding = 0;  ///< extra rows and columns at the end of the output

  /// True if all fields are equal.
  friend constexpr bool operator==(const ConvTransposeProblem&,
                                   const ConvTransposeProblem&) = default;
};

namespace detail {

inline constexpr std::array<std::string_view, 3> image_layout_names{"channels_last",
                                                                    "channels_first", "strided"};
inline constexpr std::array<std::string_view, 3> weights_form_names{"raw", "packed",
                                                                    "packed_with_winograd"};

constexpr void check_groups(const char* op, const char* side, Index channels, Index groups) {
  if (groups < 1) fail(op, ": groups is ", groups, ", expected 1 or more");
  if (channels % groups != 0)
    fail(op, ": ", groups, " groups do not divide the ", channels, ' ', side, " channels");
}

constexpr Sliding sliding_of(const ConvProblem& problem) {
  return sliding(problem.image, problem.filter, problem.stride, problem.padding, problem.dilation);
}

/// The geometry of the ordinary convolution that a transposed one equals: it has stride 1, an
/// upsampled input, and the filter's taps in reverse.
constexpr Sliding sliding_of(const ConvTransposeProblem& problem) {
  const auto along = [](SlidingAxis axis, Index before, Index after) {
    axis.output = (axis.input - 1) * axis.upsampling + axis.reach() - before - after;
    axis.before = axis.reach() - 1 - before;
    return axis;
  };
  const ConvProblem& p = problem.conv;
  return {along({p.image.height, 0, p.filter.height, 1, p.dilation.height, 0, p.stride.height},
                p.padding.top, p.padding.bottom - problem.output_padding.height),
          along({p.image.width, 0, p.filter.width, 1, p.dilation.width, 0, p.stride.width},
                p.padding.left, p.padding.right - problem.output_padding.width)};
}

/// As in PyTorch, the output padding must be less than the stride or less than the dilation.
constexpr HeightWidth most_output_padding(const ConvProblem& problem) {
  return {std::max(problem.stride.height, problem.dilation.height) - 1,
          std::max(problem.stride.width, problem.dilation.width) - 1};
}

}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, ImageLayout layout) {
  return out << detail::name_of(layout, detail::image_layout_names);
}

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, ConvWeightsForm form) {
  return out << detail::name_of(form, detail::weights_form_names);
}

namespace detail {

inline std::ostream& print_shape(std::ostream& out, const char* op, const ConvProblem& problem) {
  return out << op << " batch=" << problem.batch << " in_channels=" << problem.in_channels
             << " out_channels=" << problem.out_channels << " image=" << problem.image
             << " filter=" << problem.filter << " stride=" << problem.stride
             << " padding=" << problem.padding << " dilation=" << problem.dilation
             << " groups=" << problem.groups << " layout=" << problem.layout;
}

}  // namespace detail

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const ConvProblem& problem) {
  return detail::print_shape(out, "conv2d", problem) << " weights=" << problem.weights;
}

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const QuantizedConvProblem& problem) {
  return detail::print_shape(out, "quantized_conv2d", problem.conv)
         << (problem.quantize_activations ? " quantize_activations=true" : "");
}

/// Prints the problem as the log of KDISPATCH_VERBOSE spells it.
inline std::ostream& operator<<(std::ostream& out, const ConvTransposeProblem& problem) {
  return detail::print_shape(out, "conv_transpose2d", problem.conv)
         << " weights=" << problem.conv.weights << " output_padding=" << problem.output_padding;
}

namespace detail {

/// The checks that ordinary and transposed convolutions have in common.
constexpr void check_ranges(const char* op, const ConvProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.in_channels, problem.out_channels});
  check_groups(op, "input", problem.in_channels, problem.groups);
  check_groups(op, "output", problem.out_channels, problem.groups);
  check_sliding(op, "filter", problem.image, problem.filter, problem.stride, problem.padding,
                problem.dilation);
}

constexpr void check_problem(const ConvProblem& problem) {
  check_ranges("conv2d", problem);
  check_fits("conv2d", "filter", problem.image, problem.filter, problem.padding, problem.dilation);
}

constexpr void check_problem(const QuantizedConvProblem& problem) { check_problem(problem.conv); }

/// Checks everything but the output's extents, so that `sliding_of` cannot overflow.
constexpr void check_transposed_ranges(const ConvProblem& p) {
  constexpr const char* op = "conv_transpose2d";
  check_ranges(op, p);
  if (volume(p.image.height, p.stride.height) + volume(p.filter.height, p.dilation.height) >
          0x1p60 ||
      volume(p.image.width, p.stride.width) + volume(p.filter.width, p.dilation.width) > 0x1p60)
    fail(op, ": the output is out of range, in ", ConvTransposeProblem{p});
}

constexpr void check_problem(const ConvTransposeProblem& problem) {
  check_transposed_ranges(problem.conv);
  const HeightWidth extra = problem.output_padding;
  const HeightWidth most = most_output_padding(problem.conv);
  if (std::min(extra.height, extra.width) < 0 || extra.height > most.height ||
      extra.width > most.width) {
    fail("conv_transpose2d: output_padding is ", extra, ", expected 0x0 to ", most,
         ": less than the stride or the dilation");
  }
  if (const Sliding sliding = sliding_of(problem);
      std::min(sliding.rows.output, sliding.cols.output) < 1) {
    if (std::min(problem.conv.image.height, problem.conv.image.width) == 0)
      fail("conv_transpose2d: x is an empty image of ", problem.conv.image,
           ", which gives no output");
    fail("conv_transpose2d: a padding of ", problem.conv.padding,
         " leaves no output of an image of ", problem.conv.image);
  }
}

}  // namespace detail
}  // namespace kdispatch
