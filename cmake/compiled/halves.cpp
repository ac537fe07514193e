#define KDISPATCH_PART KDISPATCH_PART_HALVES
#include "kdispatch/implementation.hpp"
