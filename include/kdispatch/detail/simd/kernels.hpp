// Every table of kernels: with its definition in a header-only build, declared for
// kdispatch::compiled.
#pragma once

#include "kdispatch/detail/kernels/attention.hpp"
#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/images.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/rows.hpp"

#ifndef KDISPATCH_SEPARATE_COMPILATION

#include "kdispatch/detail/simd/tables.hpp"
#endif
