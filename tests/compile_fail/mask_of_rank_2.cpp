// expect: named::mask.*of the wrong type or rank|of the wrong type or rank.*named::mask
// lines: 16
#include <kdispatch/kdispatch.hpp>

void call(kdispatch::View<float, 4> x, kdispatch::View<bool, 2> given) {
  kdispatch::sdpa(x, x, x, x, {.causal = kdispatch::Causal::TopLeft, .mask = given});
}
