// expect: named::bias.*of the wrong type or rank|of the wrong type or rank.*named::bias
// lines: 16
#include <kdispatch/kdispatch.hpp>

void call(kdispatch::View<float, 2> x, kdispatch::View<float, 2> given) {
  kdispatch::matmul(x, x, x, {.bias = given});
}
