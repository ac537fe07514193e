// The geometry of a convolution or a pooling, one axis at a time. A tap is one position of the
// filter. It is valid for an output if it reads the image and not the padding.
//
// Two decompositions reduce the hard cases to a plain axis. A dilated axis splits into dilation
// phases, each of which reads every `dilation`-th input. A transposed axis splits into polyphases,
// each of which writes every `upsampling`-th output and uses some of the taps.
#pragma once

#include <algorithm>
#include <numeric>

#include "kdispatch/plan/choice.hpp"
#include "kdispatch/types/window.hpp"

namespace kdispatch::detail {

struct SlidingAxis {
  Index input = 0;
  Index output = 0;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;  ///< the padding in front; if negative, a crop
  /// A transposed convolution is an ordinary one at stride 1 whose inputs lie this far apart, with
  /// zeros between them. `before` and `source` count those gaps too. Kernels take one `Polyphase`
  /// at a time, and so never multiply the zeros.
  Index upsampling = 1;

  /// The distance that the dilated filter spans.
  constexpr Index reach() const { return (taps - 1) * dilation + 1; }

  /// The input position that `tap` of output `at` reads. It may be in the padding.
  constexpr Index source(Index at, Index tap) const {
    return at * stride + tap * dilation - before;
  }

  /// The first output that input `at` of a transposed axis adds to. It may be out of range.
  constexpr Index first_reached(Index at) const { return at * upsampling + before - (reach() - 1); }

  /// The taps of output `at` that miss the padding.
  constexpr Range valid_taps(Index at) const {
    const Index start = source(at, 0);
    const Index first = start < 0 ? ceil_div(-start, dilation) : 0;
    const Index end = start + reach() <= input ? taps
                      : start < input          ? ceil_div(input - start, dilation)
                                               : 0;
    return first < end ? Range{first, end} : Range{};
  }

  /// Calls `body(outputs, valid_taps)` for each range of outputs for which the same of `some` taps
  /// are valid.
  template <class Body>
  constexpr void for_each_region(Range some, const Body& body) const {
    const SlidingAxis own{input,  output,   some.size(),
                          stride, dilation, before - some.begin * dilation};
    for (Index at = 0; at < output;) {
      const Range valid = own.valid_taps(at);
      Index end = at + 1;
      if (!valid.empty() && valid.size() == own.taps)
        end = std::min((input + own.before - own.reach()) / stride + 1, output);
      while (end < output && own.valid_taps(end) == valid) ++end;
      body(Range{at, end}, Range{some.begin + valid.begin, some.begin + valid.end});
      at = end;
    }
  }

  /// The inputs that `outputs` read.
  constexpr Range window(Range outputs) const {
    const auto first_from = [&](Index place) {
      return std::min(ceil_div(std::max<Index>(place, 0), upsampling), input);
    };
    return {first_from(source(outputs.begin, 0)), first_from(source(outputs.end - 1, 0) + reach())};
  }

  /// The number of dilation phases. Outputs that lie this far apart read the same phase.
  constexpr Index phases() const { return dilation / std::gcd(dilation, stride); }

  /// The first input of the phase that output `at` reads.
  constexpr Index phase_start(Index at) const {
    const Index start = source(at, 0);
    return start < 0 ? start + round_up(-start, dilation) : start;
  }

  /// The undilated axis from the phase that output `at` reads to the outputs `at`, `at + phases()`,
  /// and so on.
  constexpr SlidingAxis phase(Index at) const {
    const Index start = phase_start(at);
    return {start < input ? ceil_div(input - start, dilation) : 0,
            ceil_div(output - at, phases()),
            taps,
            stride / std::gcd(dilation, stride),
            1,
            (start - source(at, 0)) / dilation};
  }

  /// The axis from `window(outputs)` to `outputs`.
  constexpr SlidingAxis part(Range outputs) const {
    const Range inputs = window(outputs);
    return {inputs.size(), outputs.size(), taps,
            stride,        dilation,       inputs.begin * upsampling - source(outputs.begin, 0),
            upsampling};
  }

  /// On a transposed axis, the taps of one output that read inputs and not gaps lie this far apart.
  constexpr Index tap_step() const { return upsampling / std::gcd(upsampling, dilation); }
  constexpr Index most_valid_taps() const { return ceil_div(taps, tap_step()); }
};

/// The outputs `at`, `at + upsampling`, and so on, of a transposed axis. They form an ordinary axis
/// with no gaps, whose filter is every `tap_step`-th tap from `first_tap` on.
struct Polyphase {
  constexpr Polyphase(const SlidingAxis& whole, Index at)
      : axis{.output = ceil_div(whole.output - at, whole.upsampling)}, tap_step(whole.tap_step()) {
    for (Index tap = 0; tap < std::min(tap_step, whole.taps); ++tap) {
      if (whole.source(at, tap) % whole.upsampling != 0) continue;
      first_tap = tap;
      axis = {whole.input,
              axis.output,
              ceil_div(whole.taps - tap, tap_step),
              whole.stride,
              whole.dilation * tap_step / whole.upsampling,
              -whole.source(at, tap) / whole.upsampling};
    }
  }

  SlidingAxis axis;  ///< has no inputs if every tap falls on a gap
  Index tap_step;
  Index first_tap = 0;
};

struct Sliding {
  SlidingAxis rows;
  SlidingAxis cols;

  constexpr double polyphases() const { return volume(rows.upsampling, cols.upsampling); }
};

/// The geometry of a window whose arguments have passed `check_sliding` and `check_fits`.
constexpr Sliding sliding(HeightWidth image, HeightWidth taps, HeightWidth stride,
                          const Padding& padding, HeightWidth dilation) {
  Sliding result{{image.height, 0, taps.height, stride.height, dilation.height, padding.top},
                 {image.width, 0, taps.width, stride.width, dilation.width, padding.left}};
  result.rows.output =
      (image.height + padding.top + padding.bottom - result.rows.reach()) / stride.height + 1;
  result.cols.output =
      (image.width + padding.left + padding.right - result.cols.reach()) / stride.width + 1;
  return result;
}

/// `what` is "filter" or "window".
constexpr void check_sliding(const char* op, const char* what, HeightWidth image, HeightWidth taps,
                             HeightWidth stride, const Padding& padding, HeightWidth dilation) {
  constexpr Index limit = (Index{1} << 31) - 1;
  const auto check = [&](const char* name, HeightWidth value) {
    if (std::min(value.height, value.width) < 1 || std::max(value.height, value.width) > limit) {
      fail(op, ": ", name, " is ", value, ", expected 1 to ", limit, " on each axis");
    }
  };
  check(what, taps);
  check("stride", stride);
  check("dilation", dilation);
  for (const Index side : {padding.top, padding.left, padding.bottom, padding.right}) {
    if (side < 0 || side > limit)
      fail(op, ": padding is ", padding, ", expected 0 to ", limit, " on each side");
  }
  if (std::min(image.height, image.width) < 0 ||
      std::max(image.height, image.width) > max_index / 2) {
    fail(op, ": the image is ", image, ", which is out of range");
  }
}

/// Fails unless one window fits in the padded image, which it may exceed by `overhang`.
constexpr void check_fits(const char* op, const char* what, HeightWidth image, HeightWidth taps,
                          const Padding& padding, HeightWidth dilation, HeightWidth overhang = 0) {
  const HeightWidth padded{image.height + padding.top + padding.bottom,
                           image.width + padding.left + padding.right};
  const HeightWidth reach{(taps.height - 1) * dilation.height + 1,
                          (taps.width - 1) * dilation.width + 1};
  if (reach.height > padded.height + overhang.height ||
      reach.width > padded.width + overhang.width) {
    fail(op, ": the ", what, " spans ", reach, ", which is larger than the padded image of ",
         padded);
  }
}

}  // namespace kdispatch::detail
