#define KDISPATCH_PART KDISPATCH_PART_MATMUL_INTEGERS
#include "kdispatch/implementation.hpp"
