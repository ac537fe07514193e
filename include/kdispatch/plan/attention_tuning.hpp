// The numbers in attention's planner that come from measurement, and so may differ between CPUs.
// A field names a CPU only where the one that it was measured on is known.
//
// A row is one query of one head. The crossovers and the sizes of key blocks set the order in which
// a result is summed, so changing them changes its last bits.
#pragma once

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

struct AttentionTuning {
  /// The decode kernel takes a sequence with up to this many rows for each KV head, however narrow
  /// the vectors are.
  Index always_decoded_rows = 7;
  /// Up to this many queries count as few. They usually meet a long cache, which only the decode
  /// kernel prefetches while it computes.
  Index few_queries = 8;
  /// The decode kernel takes few queries if their rows fit in this many vectors.
  Index few_queries_vectors = 2;
  /// It takes more queries if their rows fill at most this percentage of one vector. The prefill
  /// kernel has a row in each lane, so it would leave the other lanes idle.
  Index decoded_lanes_percent = 75;

  /// The bytes of K in a key block of the decode kernel, which is also how far ahead it prefetches.
  /// A block of K and one of V must fit in L1 together. On Zen 5, prefetching beside each load,
  /// into L2, or as several streams was up to 20% slower.
  Index decode_block_bytes = Index{16} << 10;
  /// The limits of that block, in keys.
  Index least_decode_keys = 16;
  Index most_decode_keys = 256;
  /// Each row's softmax has a fixed cost for each key block, so more rows take longer blocks: at
  /// least this many keys for more than 4 rows, and for more than 8.
  Index decode_keys_above_4_rows = 32;
  Index decode_keys_above_8_rows = 64;

  /// The keys in a block of the prefill kernel: whole register tiles, and few enough for their
  /// scores to stay in L1. The first two are for floats, in panels of more than 16 queries and in
  /// narrower ones. A block in integers must have a multiple of 4 keys, and at most 128, or its
  /// 32-bit sums could overflow.
  Index wide_prefill_keys = 96;
  Index narrow_prefill_keys = 132;
  Index integer_prefill_keys = 120;
  /// A query block of the prefill kernel and its outputs take at most this percentage of L2, and at
  /// most this many panels.
  Index prefill_l2_percent = 50;
  Index most_prefill_panels = 64;
  /// On several threads, prefill's query blocks shrink until each thread has this many.
  Index prefill_blocks_per_thread = 4;

  /// Each kernel prefetches if the call's operands exceed this percentage of its threads' L2.
  Index decode_prefetch_l2_percent = 25;
  Index prefill_prefetch_l2_percent = 100;

  /// The most tasks for each thread. Work items that share a task also share its set-up.
  Index most_tasks_per_thread = 32;
  /// The elements of a mask or a bias that are worth a task of their own to scan.
  Index mask_elements_per_task = Index{1} << 17;
};

}  // namespace kdispatch::detail
