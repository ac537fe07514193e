// Compiles the kernels, the planner and the drivers once, for a program that does not use
// kdispatch::compiled. Define KDISPATCH_SEPARATE_COMPILATION for all of the program, and include
// this header in one of its files, which should be optimised.
//
// To build only some families of ops, define KDISPATCH_FAMILIES before it:
//
//   #define KDISPATCH_FAMILIES (KDISPATCH_MATMUL | KDISPATCH_ATTENTION)
//   #include <kdispatch/implementation.hpp>
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#ifndef KDISPATCH_SEPARATE_COMPILATION
#error "kdispatch: implementation.hpp needs KDISPATCH_SEPARATE_COMPILATION, defined for every file."
#endif

/// Softmax, norms, elementwise ops, reductions, conversions and `top_k`.
#define KDISPATCH_ROWS (KDISPATCH_PART_ROWS | KDISPATCH_PART_HALVES)
/// `matmul` and `pack_weights` on floats, in both precisions.
#define KDISPATCH_MATMUL (KDISPATCH_PART_MATMUL_F32 | KDISPATCH_PART_MATMUL_Q16)
/// The same on doubles.
#define KDISPATCH_MATMUL_DOUBLE KDISPATCH_PART_MATMUL_F64
/// The same on 16-bit floats, 8-bit integers and `QuantizedWeights`.
#define KDISPATCH_LOW_PRECISION (KDISPATCH_PART_MATMUL_HALVES | KDISPATCH_PART_MATMUL_INTEGERS)
/// `Weights` of every format, GGUF's too, with the gated MLP and experts.
#define KDISPATCH_WEIGHTS \
  (KDISPATCH_MATMUL | KDISPATCH_LOW_PRECISION | KDISPATCH_PART_GGUF | KDISPATCH_PART_MLP)
/// `sdpa`, `rope` and the KV cache, all on floats, and the attention block on weights of floats.
#define KDISPATCH_ATTENTION (KDISPATCH_PART_SDPA | KDISPATCH_MATMUL | KDISPATCH_ROWS)
/// The same with caches of 16 and 8 bits too.
#define KDISPATCH_NARROW_CACHES (KDISPATCH_ATTENTION | KDISPATCH_PART_NARROW_CACHES)
/// `linear_attention` and `causal_conv1d`.
#define KDISPATCH_RECURRENT (KDISPATCH_PART_RECURRENT | KDISPATCH_PART_MATMUL_F32 | KDISPATCH_ROWS)
/// Convolution of every kind.
#define KDISPATCH_CONVOLUTION (KDISPATCH_PART_CONV | KDISPATCH_PART_CONV_INTEGERS)
/// Pooling, group norm and resizing.
#define KDISPATCH_IMAGES KDISPATCH_PART_IMAGES

// What one family needs of another must be compiled with it, so nothing may be declared as built
// elsewhere.
#ifdef KDISPATCH_FAMILIES
#ifdef KDISPATCH_PART_ROWS
#error "kdispatch: with KDISPATCH_FAMILIES, include implementation.hpp before kdispatch.hpp."
#endif
#define KDISPATCH_DECLARES_NO_INSTANCES
#endif

#include "kdispatch/kdispatch.hpp"

#include "kdispatch/detail/simd/tables.hpp"

// A file of kdispatch::compiled builds one part, and leaves the runtime to two files of its own.
#ifdef KDISPATCH_PART
#define KDISPATCH_PARTS KDISPATCH_PART
#else
#ifdef KDISPATCH_FAMILIES
#define KDISPATCH_PARTS (KDISPATCH_FAMILIES)
#else
#define KDISPATCH_PARTS (~0)
#endif
#include "kdispatch/detail/runtime/detect.hpp"
#include "kdispatch/detail/runtime/tbb.hpp"
#endif

#define KDISPATCH_EXTERN
#include "kdispatch/detail/instances.hpp"

#include "kdispatch/base/restore_macros.hpp"
