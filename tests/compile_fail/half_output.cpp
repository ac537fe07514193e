// expect: float or 16-bit floats times that 16-bit type, into float
#include <kdispatch/kdispatch.hpp>

void multiply(kdispatch::View<kdispatch::bfloat16, 2> a,
              kdispatch::View<kdispatch::bfloat16, 2> c) {
  kdispatch::matmul(a, a, c);
}
