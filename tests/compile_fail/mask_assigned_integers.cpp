// expect: named::mask.*of the wrong type or rank|of the wrong type or rank.*named::mask
// lines: 16
#include <kdispatch/kdispatch.hpp>

void set(kdispatch::SdpaOptions& options, kdispatch::View<int, 4> given) { options.mask = given; }
