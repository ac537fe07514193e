// What a convolution's workers are given. Each runs one patch and a share of its channels.
#pragma once

#include "kdispatch/detail/conv/patches.hpp"
#include "kdispatch/plan/conv_plan.hpp"

namespace kdispatch::detail {

/// What the workers of one call share. The bias is contiguous, and in the kernel's order.
struct ConvCall {
  const Convolution& conv;
  const float* bias;
  ConvTiling tiling;
  const ConvSchedule& schedule;
  Isa isa;
};

/// The patch's first channels are those of this share.
struct ChannelShare {
  Range groups;
  Range outputs;  ///< within a group
};

template <class T>
GatherBlock<T> output_block(const ConvCall& call, const ImageIo& patch, Index patch_channel,
                            Index channel, Index cols) {
  GatherBlock<T> block;
  block.cols = cols;
  block.y = patch.y.data + patch_channel;
  block.residual = patch.residual.from(0, 0, 0, patch_channel).data;
  block.bias = call.bias != nullptr ? call.bias + channel : nullptr;
  block.activation = call.conv.activation;
  block.prefetches_pixels = call.schedule.prefetches_pixels;
  return block;
}

}  // namespace kdispatch::detail
