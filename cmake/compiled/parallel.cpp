// Part of kdispatch::compiled.
#include "kdispatch/config/path.hpp"

#if KDISPATCH_WITH_TBB
#include "kdispatch/detail/runtime/tbb.hpp"
#endif
