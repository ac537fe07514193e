#define KDISPATCH_PART KDISPATCH_PART_MATMUL_DRIVER
#include "kdispatch/implementation.hpp"
