// expect: kdispatch: the fields of tile must be all zero or all positive
#include <kdispatch/kdispatch.hpp>

kdispatch::Dispatcher<kdispatch::Config{.tile = {.grid_x = 2}}> dispatcher;
