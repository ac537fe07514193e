// Part of kdispatch::compiled.
#include "kdispatch/detail/parallel.hpp"
