// libxsmm: a kernel generated for the exact shape before timing. For small, untransposed f32.
#include <libxsmm.h>

#include <stdexcept>

#include "harness/matmul_workload.hpp"

namespace bench {
namespace {

void run(const Case& spec) {
  MatmulWorkload<float> w(spec);
  // libxsmm is column-major, so it computes the transpose of C from B and A.
  constexpr libxsmm_datatype f32 = LIBXSMM_DATATYPE_F32;
  const libxsmm_gemm_shape shape =
      libxsmm_create_gemm_shape(w.n, w.m, w.k, w.b_layout.leading, w.a_layout.leading,
                                w.c_layout.leading, f32, f32, f32, f32);
  const libxsmm_gemmfunction kernel =
      libxsmm_dispatch_gemm(shape, LIBXSMM_GEMM_FLAG_BETA_0, LIBXSMM_GEMM_PREFETCH_NONE);
  if (kernel == nullptr) throw std::runtime_error("libxsmm generated no kernel");

  const auto multiply = [&](Index copy, Index item) {
    libxsmm_gemm_param operands;
    operands.a.primary = &w.b[copy][item * w.b_layout.batch_stride];
    operands.b.primary = &w.a[item * w.a_layout.batch_stride];
    operands.c.primary = &w.c[item * w.c_layout.batch_stride];
    kernel(&operands);
  };
  if (w.batch == 1) return measure(spec, "generated", w, [&](Index copy) { multiply(copy, 0); });
  measure(spec, "generated", w, [&](Index copy) {
#pragma omp parallel for
    for (Index item = 0; item < w.batch; ++item) multiply(copy, item);
  });
}

}  // namespace
}  // namespace bench

int main() {
  libxsmm_init();
  return bench::serve(std::string(LIBXSMM_VERSION) + ", " + libxsmm_get_target_arch(), bench::run);
}
