// expect: kdispatch: hwy/foreach_target.h works once .*Link kdispatch::compiled
#include "own_kernels.hpp"
// The user's kernels come first.
#include <kdispatch/kdispatch.hpp>
