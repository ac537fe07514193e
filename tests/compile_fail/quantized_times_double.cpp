// expect: float times QuantizedWeights, into float
#include <kdispatch/kdispatch.hpp>

void multiply(kdispatch::View<double, 2> a, const kdispatch::QuantizedWeights& b,
              kdispatch::View<double, 2> c) {
  kdispatch::matmul(a, b, c);
}
