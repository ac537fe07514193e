// expect: kdispatch: convert takes float on one side, and bfloat16 or float16 on the other
#include <kdispatch/kdispatch.hpp>

void change(kdispatch::View<kdispatch::bfloat16, 1> from,
            kdispatch::View<kdispatch::float16, 1> to) {
  kdispatch::convert(from, to);
}
