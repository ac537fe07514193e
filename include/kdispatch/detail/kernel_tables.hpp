// Every table of kernels: with its definition in a header-only build, declared for
// kdispatch::compiled.
#pragma once

#include "kdispatch/detail/coded_kernels.hpp"
#include "kdispatch/detail/conv_kernels.hpp"
#include "kdispatch/detail/half_kernels.hpp"
#include "kdispatch/detail/kernels.hpp"

#ifndef KDISPATCH_SEPARATE_COMPILATION
#include "kdispatch/detail/simd/best_isa.hpp"
#include "kdispatch/detail/simd/tables.hpp"
#endif
