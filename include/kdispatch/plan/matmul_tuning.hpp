// The measured numbers of the matmul planner: its cost model, its crossovers, and its prefetch
// distances. Each row of the table of CPUs (cpus.hpp) may change them.
#pragma once

#include "kdispatch/base/index.hpp"

namespace kdispatch::detail {

/// The defaults were measured on a Zen 3, unless a field says otherwise.
struct MatmulTuning {
  /// True if the BLAS multiplies raw floats and doubles faster than our kernels do.
  bool blas_is_faster = false;
  /// True if a core is slow to reach L3, so that packing B costs more than it saves for few rows.
  bool slow_l3 = false;
  /// True if the AVX-512 kernels outrun the hardware's prefetchers, and so prefetch all of B.
  bool prefetches_all_of_b = false;
  /// True if VNNI leaves vector units idle that can add, so that the fast inner product pays.
  bool has_idle_adders = false;

  /// B is read as so many streams side by side, since one stream gets half of the bandwidth.
  int streams = 8;
  /// How far ahead a few rows prefetch one stream of weights that have 16 bits or fewer, unless
  /// `prefetches_all_of_b` gives them one of the distances at the end of this struct.
  Index stream_bytes_ahead = 4096;
  /// The usual kc. Each block of K passes over C once more, and each nc over its rows of A.
  Index kc = 1024;
  /// The bytes of a packed panel that few rows read from memory in one block of K.
  Index streamed_panel_bytes = Index{192} << 10;
  /// No more rows than this read a raw B without packing it.
  Index most_rows_on_raw_b = 192;

  /// In multiply-adds: what a task pays for each element of B and of A that it reads or packs.
  double packed_b_cost = 3;
  double raw_b_cost = 10;
  double row_major_a_cost = 2;
  double strided_a_cost = 8;
  /// In multiply-adds: the wait for the first cache lines of each row of a raw B or of C.
  double row_start_cost = 1500;

  /// A task that streams B reads at least so many bytes of it, since its streams start anew.
  double float_task_bytes = 0x1p19;
  double narrow_task_bytes = 0x1p20;  ///< for weights of 16 bits or fewer
  double gemv_task_bytes = 0x1p23;    ///< for one row of dot products, which reads eight streams

  /// What `Precision::Fast` costs, in multiply-adds of floats. All but the first are from a Zen 5.
  double q16_product_cost = 0.64;       ///< of one multiply-add without VNNI
  double q16_vnni_product_cost = 0.52;  ///< and with it
  double q16_narrow_factor = 1.3;       ///< on those two, for fewer columns than a tile has
  double q16_a_cost = 8;                ///< of rounding an element of A
  double q16_a_block_cost = 512;        ///< of finding the scale of a block of A
  double q16_b_cost = 17;               ///< of rounding an element of B
  double q16_block_cost = 9;            ///< of scaling a block's sum

  // The rest were measured on a Zen 5, and apply with `prefetches_all_of_b`.

  /// Up to so many rows of A prefetch all of a raw or of a packed B.
  Index most_prefetching_rows_raw = 128;
  Index most_prefetching_rows_packed = 18;
  /// The kc of those rows on a raw B, and on a packed one that several tiles read.
  Index prefetching_kc_raw = 256;
  Index prefetching_kc_packed = 128;
  /// How far ahead each kernel prefetches B.
  Index raw_panels_ahead = 3;
  Index packed_rows_ahead = 48;
  Index dot_bytes_ahead = 1024;
  Index narrow_bytes_ahead = 2048;
  Index gguf_bytes_ahead = 8192;
};

}  // namespace kdispatch::detail
