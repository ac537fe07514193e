// The measured numbers of the convolution planner: its cost models, the crossovers between kernels,
// and the limits of prefetching. None of them decides how weights are packed or saved, so they may
// differ from one CPU to another.
#pragma once

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

struct ConvTuning {
  /// Winograd's costs, in multiply-adds of the implicit GEMM: to transform one channel of one tile,
  /// to read one weight from memory, and to do one multiply-add of its own.
  double winograd_transform_cost = 350;
  double winograd_weight_read_cost = 18;
  double winograd_product_cost = 1.2;
  /// The bounds on the tiles in one Winograd task. A filter with `winograd_deep_inputs` input
  /// channels or more has the higher minimum, since its weights cost more to read again.
  Index winograd_least_tiles = 12;
  Index winograd_least_deep_tiles = 32;
  Index winograd_most_tiles = 96;
  Index winograd_deep_inputs = 128;

  /// What gathering a window and rounding it to 16 bits costs, over rounding alone. On a Zen 5.
  double q16_window_cost = 2;

  /// The planar depthwise kernel needs an image that is at least this many vectors wide.
  Index plane_least_vectors = 3;

  /// What one more patch costs in reading the weights again and in partial register tiles, counted
  /// in output pixels (for Winograd, in tiles). A channelwise kernel has few weights to read.
  double patch_cost = 28;
  double channelwise_patch_cost = 8;
  /// What one more channel share costs, counted in output channels. The share reads the image
  /// again, or stages it again, or transforms it again.
  double share_cost = 4;
  double staged_share_cost = 16;
  double winograd_share_cost = 48;

  /// The implicit GEMM prefetches its next weights if a patch has at most this many pixels. A
  /// larger patch leaves the hardware time to fetch them.
  Index weight_prefetch_most_pixels = 256;
  /// Winograd prefetches its weights from this many input channels up. Fewer stay in the caches.
  Index winograd_prefetch_least_inputs = 256;
  /// The 3x3 depthwise kernel prefetches pixels of at most this many channels once the input and
  /// the output together exceed that multiple of L2.
  Index window_prefetch_most_channels = 256;
  Index window_prefetch_l2_multiple = 2;
  /// Other depthwise layers prefetch pixels once the images exceed L3 divided by this. Wide pixels
  /// are long runs of memory, which the hardware prefetches well enough from the caches.
  Index depthwise_prefetch_l3_divisor = 4;
  /// A transposed convolution whose images exceed L3 prefetches pixels up to this filter depth.
  Index transposed_prefetch_most_depth = 1024;

  /// Without AVX-512, dot products are as fast as overlap-add for at most this many polyphases and
  /// at least this many input channels in a group.
  double dots_most_polyphases = 4;
  Index dots_least_inputs = 64;
  /// Overlap-add reads raw weights in place for at most this many input pixels, and a planar image
  /// for at most this many taps times outputs. Up to there, a copy takes longer than it saves.
  double most_pixels_on_raw_weights = 128;
  double most_taps_on_planes = 64;
  /// The blocks in which overlap-add reads raw weights. AVX-512 takes a square. A narrower register
  /// tile uses less of a cache line at a time, so it takes longer runs of fewer rows.
  Index wide_raw_block = 128;
  Index narrow_raw_cols = 1024;
  Index narrow_raw_depth = 16;
  /// Overlap-add reads at most this many planes at a time, since more would crowd a few cache sets.
  Index most_planes_at_once = 64;
};

}  // namespace kdispatch::detail
