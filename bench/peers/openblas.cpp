// OpenBLAS. A batch is a loop over gemm: cblas_sgemm_batch crashed in 0.3.34.
#include <cblas.h>

#include "peers/cblas.hpp"

int main() {
  const auto run = [](const bench::Case& spec) {
    bench::with_matmul_workload(spec, [&](auto& w) { bench::measure_cblas(spec, w); });
  };
  return bench::serve(std::string(openblas_get_config()) + ", core " + openblas_get_corename(),
                      run);
}
