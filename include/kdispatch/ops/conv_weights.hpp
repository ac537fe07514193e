// The filters of convolutions, packed or quantized once for many calls.
#pragma once

#include <array>
#include <concepts>
#include <memory>

#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/detail/weights/pack_transposed.hpp"
#include "kdispatch/detail/weights/quantize_filter.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/types/conv_options.hpp"

namespace kdispatch {

/// A convolution's weights, laid out for the kernels. They serve every path, preset and image size,
/// for the groups that they were packed with. Copies share the memory, which never changes.
class PackedConvWeights {
 public:
  /// [out_channels, in_channels / groups, height, width]
  std::array<Index, 4> extents() const { return detail::Access::contents(*this).extents(); }

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::PackedFilter> contents_;
};

/// Packs [out_channels, in_channels / groups, height, width] for `options.groups`. A 3x3 filter at
/// stride 1 also keeps its Winograd form, four times as large, unless the dispatcher rules that
/// out.
template <detail::AnyDispatcher D, std::same_as<float> T = float>
PackedConvWeights pack_conv_weights(const D& dispatcher, const View<const float, 4>& weights,
                                    const ConvOptions& options = {}) {
  return detail::Access::make<PackedConvWeights>(
      detail::pack_conv(detail::Call(dispatcher), View<const T, 4>(weights), options));
}

/// Packs on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
PackedConvWeights pack_conv_weights(const View<const float, 4>& weights,
                                    const ConvOptions& options = {}) {
  return pack_conv_weights(D{}, weights, options);
}

/// The weights of `conv_transpose2d`, laid out for the kernels. They serve any stride, padding and
/// dilation. Copies share the memory, which never changes.
class PackedConvTransposeWeights {
 public:
  /// [in_channels, out_channels / groups, height, width]
  std::array<Index, 4> extents() const { return detail::Access::contents(*this).extents(); }

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::PackedTransposedFilter> contents_;
};

/// Packs [in_channels, out_channels / groups, height, width] for `options.groups`.
template <detail::AnyDispatcher D, std::same_as<float> T = float>
PackedConvTransposeWeights pack_conv_transpose_weights(const D& dispatcher,
                                                       const View<const float, 4>& weights,
                                                       const ConvOptions& options = {}) {
  return detail::Access::make<PackedConvTransposeWeights>(detail::pack_conv_transpose(
      detail::Call(dispatcher), View<const T, 4>(weights), options.groups));
}

/// Packs on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
PackedConvTransposeWeights pack_conv_transpose_weights(const View<const float, 4>& weights,
                                                       const ConvOptions& options = {}) {
  return pack_conv_transpose_weights(D{}, weights, options);
}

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
