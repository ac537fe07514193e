// expect: RanksOrTypesOfTheArgumentsDisagree
// lines: 16
#include <kdispatch/kdispatch.hpp>

void normalise(kdispatch::View<float, 3> x, kdispatch::View<float, 2> y) {
  kdispatch::softmax(x, y);
}
