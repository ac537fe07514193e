// Part of kdispatch::compiled.
#include "kdispatch/detail/runtime/detect.hpp"
