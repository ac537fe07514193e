#define KDISPATCH_PART KDISPATCH_PART_MATMUL_F64
#include "kdispatch/implementation.hpp"
