#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include "kdispatch/config/window.hpp"
#include "kdispatch/plan/sliding_axis.hpp"

namespace kdispatch {

/// How a convolution's images lie in memory.
enum class ImageLayout : std::uint8_t {
  ChannelsLast,
  ChannelsFirst,
  Strided,  ///< the pixels are not evenly spaced, as in a crop
};

/// What a convolution is given as its weights.
enum class ConvWeightsForm : std::uint8_t {
  Raw,
  Packed,
  PackedWithWinograd,
};

struct ConvProblem {
  Index batch = 1;
  Index in_channels = 0;
  Index out_channels = 0;
  HeightWidth image = 0;
  HeightWidth filter = 1;
  HeightWidth stride = 1;
  Padding padding{};
  HeightWidth dilation = 1;
  Index groups = 1;
  ImageLayout layout = ImageLayout::ChannelsLast;
  ConvWeightsForm weights = ConvWeightsForm::PackedWithWinograd;

  friend constexpr bool operator==(const ConvProblem&, const ConvProblem&) = default;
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

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, ImageLayout layout) {
  return out << detail::name_of(layout, detail::image_layout_names);
}

inline std::ostream& operator<<(std::ostream& out, ConvWeightsForm form) {
  return out << detail::name_of(form, detail::weights_form_names);
}

inline std::ostream& operator<<(std::ostream& out, const ConvProblem& problem) {
  return out << "conv2d batch=" << problem.batch << " in_channels=" << problem.in_channels
             << " out_channels=" << problem.out_channels << " image=" << problem.image
             << " filter=" << problem.filter << " stride=" << problem.stride
             << " padding=" << problem.padding << " dilation=" << problem.dilation
             << " groups=" << problem.groups << " layout=" << problem.layout
             << " weights=" << problem.weights;
}

namespace detail {

constexpr void check_problem(const ConvProblem& problem) {
  check_not_negative(problem, {problem.batch, problem.in_channels, problem.out_channels});
  check_groups("conv2d", "input", problem.in_channels, problem.groups);
  check_groups("conv2d", "output", problem.out_channels, problem.groups);
  check_sliding("conv2d", "filter", problem.image, problem.filter, problem.stride, problem.padding,
                problem.dilation);
}

}  // namespace detail
}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
