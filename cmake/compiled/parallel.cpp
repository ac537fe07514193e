#include "kdispatch/detail/runtime/tbb.hpp"
