// expect: kdispatch: sdpa takes a float q, a mutable float out, and k and v that are both float,
#include <kdispatch/kdispatch.hpp>

void attend(kdispatch::View<float, 4> q, kdispatch::View<kdispatch::bfloat16, 4> k,
            kdispatch::View<kdispatch::float16, 4> v, kdispatch::View<float, 4> out) {
  kdispatch::sdpa(q, k, v, out);
}
