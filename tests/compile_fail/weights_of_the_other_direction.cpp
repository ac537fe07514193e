// expect: deleted.*named::weights.? Expected|named::weights,.*deleted
// lines: 16
#include <kdispatch/kdispatch.hpp>

void convolve(kdispatch::View<float, 4> x, const kdispatch::PackedConvTransposeWeights& w,
              kdispatch::View<float, 4> y) {
  kdispatch::conv2d(x, w, y);
}
