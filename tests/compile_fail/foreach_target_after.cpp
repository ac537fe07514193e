// expect: kdispatch has used hwy/foreach_target.h.*Link kdispatch::compiled
#include <kdispatch/kdispatch.hpp>
// The user's kernels come second.
#include "own_kernels.hpp"
