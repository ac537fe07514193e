#define KDISPATCH_PART KDISPATCH_PART_RECURRENT
#include "kdispatch/implementation.hpp"
