// expect: named::mask.*of the wrong type or rank|of the wrong type or rank.*named::mask
// lines: 16
#include <kdispatch/kdispatch.hpp>

void call(kdispatch::View<float, 4> x, kdispatch::View<std::int64_t, 4> given) {
  kdispatch::sdpa(x, x, x, x, {.mask = given});
}
