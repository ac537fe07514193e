// Intel's oneMKL: gemm, gemv, packed weights and batches.
#include <mkl.h>

#include "peers/cblas.hpp"

namespace bench {
namespace {

void measure_packed(const Case& spec, MatmulWorkload<float>& w) {
  const auto floats = Index(cblas_sgemm_pack_get_size(CblasBMatrix, w.m, w.n, w.k) / sizeof(float));
  std::vector<Buffer<float>> packed;
  for (const Buffer<float>& copy : w.b) {
    packed.emplace_back(floats + 1, 1, [](Index) { return 0.0F; });
    cblas_sgemm_pack(CblasRowMajor, CblasBMatrix, transpose_if(w.b_layout.transposed), w.m, w.n,
                     w.k, 1, copy.data(), w.b_layout.leading, packed.back().data());
  }
  measure(spec, "packed", w, [&](Index copy) {
    cblas_sgemm_compute(CblasRowMajor, transpose_if(w.a_layout.transposed), CblasPacked, w.m, w.n,
                        w.k, w.a.data(), w.a_layout.leading, packed[copy].data(), 0, 0, w.c.data(),
                        w.c_layout.leading);
  });
}

void measure_batch(const Case& spec, MatmulWorkload<float>& w) {
  measure(spec, "batch", w, [&](Index copy) {
    cblas_sgemm_batch_strided(CblasRowMajor, transpose_if(w.a_layout.transposed),
                              transpose_if(w.b_layout.transposed), w.m, w.n, w.k, 1, w.a.data(),
                              w.a_layout.leading, w.a_layout.batch_stride, w.b[copy].data(),
                              w.b_layout.leading, w.b_layout.batch_stride, 0, w.c.data(),
                              w.c_layout.leading, w.c_layout.batch_stride, w.batch);
  });
}

void run(const Case& spec) {
  with_matmul_workload(spec, [&]<class T>(MatmulWorkload<T>& w) {
    measure_cblas(spec, w);
    if constexpr (std::is_same_v<T, float>) {
      if (w.packed) measure_packed(spec, w);
      if (w.batch > 1) measure_batch(spec, w);
    }
  });
}

std::string version() {
  MKLVersion found;
  mkl_get_version(&found);
  return std::to_string(found.MajorVersion) + "." + std::to_string(found.UpdateVersion) + ", " +
         found.Processor;
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::version(), bench::run); }
