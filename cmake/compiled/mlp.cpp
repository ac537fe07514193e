#define KDISPATCH_PART KDISPATCH_PART_MLP
#include "kdispatch/implementation.hpp"
