// expect: deleted.*named::b.? Expected|named::b,.*deleted
// lines: 16
#include <kdispatch/kdispatch.hpp>
#include <vector>

void multiply(kdispatch::View<float, 2> a, const std::vector<float>& b,
              kdispatch::View<float, 2> c) {
  kdispatch::matmul(a, b, c, {.alpha = 2});
}
