#define KDISPATCH_PART KDISPATCH_PART_CONV
#include "kdispatch/implementation.hpp"
