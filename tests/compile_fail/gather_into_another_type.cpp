// expect: kdispatch: gather_rows writes float from 16-bit and quantized weights
#include <kdispatch/kdispatch.hpp>

void gather(const kdispatch::QuantizedWeights& table, kdispatch::View<int, 1> indices,
            kdispatch::View<double, 2> out) {
  kdispatch::gather_rows(table, indices, out);
}
