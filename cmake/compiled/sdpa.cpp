#define KDISPATCH_PART KDISPATCH_PART_SDPA
#include "kdispatch/implementation.hpp"
