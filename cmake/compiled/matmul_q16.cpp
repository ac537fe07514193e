#define KDISPATCH_PART KDISPATCH_PART_MATMUL_Q16
#include "kdispatch/implementation.hpp"
