#pragma once

#include <array>
#include <memory>

#include "kdispatch/conv_options.hpp"
#include "kdispatch/detail/weights/pack_filter.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/packed_weights.hpp"

namespace kdispatch {

namespace detail {

struct PackedFilter {
  FilterShape shape{};
  std::shared_ptr<const float> direct_memory{};  ///< its own, or borrowed from saved bytes
  FilterMatrices direct{};
  std::shared_ptr<const float> winograd_memory{};
  Panels<float> winograd{};
};

inline FilterShape filter_shape(const Indices<4>& extents, Index groups) {
  return {groups, extents[0] / groups, extents[1], extents[2], extents[3]};
}

}  // namespace detail

/// A convolution's weights, laid out for the kernels. They serve every path, preset and image size,
/// for the groups that they were packed with. Copies share the memory, which never changes.
class PackedConvWeights {
 public:
  /// [out_channels, in_channels / groups, height, width]
  std::array<Index, 4> extents() const {
    const detail::FilterShape& shape = detail::Access::contents(*this).shape;
    return {shape.groups * shape.outputs, shape.inputs, shape.height, shape.width};
  }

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
  using namespace detail;
  check_groups("pack_conv_weights", "output", weights.extent(0), options.groups);
  const Machine& machine = this_process().machine;
  const MatmulKernels<float>& kernels = matmul_kernels<T>(machine.isa);
  const Workers workers =
      workers_for(dispatcher, threads_for(dispatcher.config(), machine, volume(weights.size())));

  PackedFilter packed{filter_shape(weights.extents(), options.groups)};
  const FilterShape& shape = packed.shape;
  const FilterLayout layout{shape, kernels.panel_width,
                            is_channelwise(weights.extent(0), options.groups, machine.isa)};
  Buffer<T> direct = allocate<T>(layout.elements());
  packed.direct = pack_filter(weights, layout, direct.get(), kernels, workers);
  packed.direct_memory = std::move(direct);

  const ConvProblem use{.in_channels = shape.inputs,
                        .out_channels = shape.outputs,
                        .filter = {shape.height, shape.width},
                        .stride = options.stride,
                        .dilation = options.dilation,
                        .groups = shape.groups};
  if (allows_winograd(dispatcher.config()) && suits_winograd(use)) {
    const FilterLayout transformed = winograd_layout(shape, kernels.panel_width);
    Buffer<T> winograd = allocate<T>(transformed.elements());
    pack_winograd(weights, transformed, winograd.get(), workers);
    packed.winograd = {winograd.get(), transformed.width, transformed.panel()};
    packed.winograd_memory = std::move(winograd);
  }
  return Access::make<PackedConvWeights>(std::move(packed));
}

/// Packs on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
PackedConvWeights pack_conv_weights(const View<const float, 4>& weights,
                                    const ConvOptions& options = {}) {
  return pack_conv_weights(D{}, weights, options);
}

}  // namespace kdispatch
