#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <array>
#include <memory>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/weights/pack_transposed.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/packed_weights.hpp"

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
      detail::pack_conv<T>(detail::Call(dispatcher), weights, options));
}

/// Packs on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
PackedConvWeights pack_conv_weights(const View<const float, 4>& weights,
                                    const ConvOptions& options = {}) {
  return pack_conv_weights(D{}, weights, options);
}

/// The same for `conv_transpose2d`, at any stride, padding and dilation.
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
  return detail::Access::make<PackedConvTransposeWeights>(
      detail::pack_conv_transpose<T>(detail::Call(dispatcher), weights, options.groups));
}

/// Packs on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
PackedConvTransposeWeights pack_conv_transpose_weights(const View<const float, 4>& weights,
                                                       const ConvOptions& options = {}) {
  return pack_conv_transpose_weights(D{}, weights, options);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
