// The interface between the loop over tasks, in tiled.hpp, and the workers. There is one worker
// class for each kernel. Its constructor takes scratch for one thread, and its `run` computes one
// patch for one channel share.
#pragma once

#include "kdispatch/detail/conv/patches.hpp"
#include "kdispatch/detail/runtime/blas.hpp"
#include "kdispatch/plan/conv_plan.hpp"

namespace kdispatch::detail {

/// The state that all workers of a call read. The bias is contiguous, and in the kernel's order.
struct ConvCall {
  const Convolution& conv;
  const float* bias;
  ConvTiling tiling;
  const ConvSchedule& schedule;
  Isa isa;
  const Blas* blas = nullptr;  ///< on `Path::Blas`
};

/// The output channels of one task. The patch that comes with it starts at those channels.
struct ChannelShare {
  Range groups;
  Range outputs;  ///< within a group
};

/// The output and epilogue of a kernel call. It has `cols` channels, which start at `patch_channel`
/// in the patch and at `channel` in the whole output.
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
