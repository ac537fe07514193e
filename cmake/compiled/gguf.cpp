#define KDISPATCH_PART KDISPATCH_PART_GGUF
#include "kdispatch/implementation.hpp"
