// Part of kdispatch::compiled.
#include "kdispatch/detail/runtime/best_isa.hpp"
#include "kdispatch/detail/runtime/detect.hpp"
