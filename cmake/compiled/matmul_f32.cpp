#define KDISPATCH_PART KDISPATCH_PART_MATMUL_F32
#include "kdispatch/implementation.hpp"
