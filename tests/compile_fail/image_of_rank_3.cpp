// expect: deleted.*named::x.? Expected|named::x,.*deleted
// lines: 16
#include <kdispatch/kdispatch.hpp>

void convolve(kdispatch::View<float, 3> x, kdispatch::View<float, 4> w,
              kdispatch::View<float, 4> y) {
  kdispatch::conv2d(kdispatch::RuntimeDispatcher{}, x, w, y);
}
