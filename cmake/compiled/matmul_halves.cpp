#define KDISPATCH_PART KDISPATCH_PART_MATMUL_HALVES
#include "kdispatch/implementation.hpp"
