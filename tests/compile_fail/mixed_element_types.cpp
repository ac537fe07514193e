// expect: kdispatch: matmul takes float operands, or double ones
#include <kdispatch/kdispatch.hpp>

void multiply(kdispatch::View<double, 2> a, kdispatch::View<float, 2> b,
              kdispatch::View<float, 2> c) {
  kdispatch::matmul(a, b, c);
}
