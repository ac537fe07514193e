// Part of kdispatch::compiled.
#include "kdispatch/detail/runtime/tbb.hpp"
