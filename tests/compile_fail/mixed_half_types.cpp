// expect: float or 16-bit floats times that 16-bit type
#include <kdispatch/kdispatch.hpp>

void multiply(kdispatch::View<kdispatch::float16, 2> a,
              const kdispatch::PackedWeights<kdispatch::bfloat16>& b, kdispatch::View<float, 2> c) {
  kdispatch::matmul(a, b, c);
}
