// Part of kdispatch::compiled.
#include "kdispatch/detail/simd/best_isa.hpp"
