#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>
#include <concepts>
#include <memory>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/quantize_filter.hpp"
#include "kdispatch/dispatcher.hpp"

namespace kdispatch {

/// The weights of `conv2d` as 8-bit codes, with a scale for each output channel, for the groups
/// that they were quantized with. Copies share the memory, which never changes.
class QuantizedConvWeights {
 public:
  /// [out_channels, in_channels / groups, height, width]
  std::array<Index, 4> extents() const { return detail::Access::contents(*this).extents(); }

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::QuantizedFilter> contents_;
};

/// Quantizes [out_channels, in_channels / groups, height, width] for `options.groups`. No weight
/// moves by more than 1/252 of its output channel's largest magnitude, plus the least denormal.
template <detail::AnyDispatcher D, std::same_as<float> T = float>
QuantizedConvWeights quantize_conv_weights(const D& dispatcher, const View<const float, 4>& weights,
                                           const ConvOptions& options = {}) {
  return detail::Access::make<QuantizedConvWeights>(
      detail::quantize_filter<T>(detail::Call(dispatcher), weights, options.groups));
}

/// Quantizes on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
QuantizedConvWeights quantize_conv_weights(const View<const float, 4>& weights,
                                           const ConvOptions& options = {}) {
  return quantize_conv_weights(D{}, weights, options);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
