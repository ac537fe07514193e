// expect: kdispatch: the output must be a view of mutable elements
#include <kdispatch/kdispatch.hpp>

void copy_to_const(kdispatch::View<const float, 1> x) { kdispatch::copy(x, x); }
