// expect: deleted.*named::weights.? Expected|named::weights,.*deleted
// lines: 16
#include <kdispatch/kdispatch.hpp>

void spread(kdispatch::View<float, 4> x, const kdispatch::PackedConvWeights& w,
            kdispatch::View<float, 4> y) {
  kdispatch::conv_transpose2d(x, w, y);
}
