#define KDISPATCH_PART KDISPATCH_PART_ROWS
#include "kdispatch/implementation.hpp"
