// expect: uint8_t or int8_t times int8_t
#include <kdispatch/kdispatch.hpp>

void multiply(kdispatch::View<std::int8_t, 2> a, kdispatch::View<std::uint8_t, 2> b,
              kdispatch::View<std::int32_t, 2> c) {
  kdispatch::matmul(a, b, c);
}
