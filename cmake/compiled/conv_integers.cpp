#define KDISPATCH_PART KDISPATCH_PART_CONV_INTEGERS
#include "kdispatch/implementation.hpp"
