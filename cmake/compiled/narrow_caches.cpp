#define KDISPATCH_PART KDISPATCH_PART_NARROW_CACHES
#include "kdispatch/implementation.hpp"
