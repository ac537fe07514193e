#include "kdispatch/detail/runtime/detect.hpp"
