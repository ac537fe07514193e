// expect: kdispatch: quantize_weights takes float, bfloat16 or float16
#include <kdispatch/kdispatch.hpp>

void quantize(kdispatch::View<double, 2> b) { kdispatch::quantize_weights(b); }
