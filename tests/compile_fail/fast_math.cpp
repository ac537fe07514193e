// expect: kdispatch: .*without -ffast-math
// flags: -ffast-math
#include <kdispatch/kdispatch.hpp>
