// Part of kdispatch::compiled.
#include "kdispatch/detail/inspection.hpp"
#include "kdispatch/detail/simd/best_isa.hpp"
