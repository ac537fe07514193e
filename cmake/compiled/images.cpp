#define KDISPATCH_PART KDISPATCH_PART_IMAGES
#include "kdispatch/implementation.hpp"
