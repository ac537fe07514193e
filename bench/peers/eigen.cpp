// Eigen with run-time extents, compiled for this CPU, with OpenMP.
#include <Eigen/Core>

#include "harness/matmul_workload.hpp"

namespace bench {
namespace {

template <class T, int order>
using Matrix = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, order>, Eigen::Unaligned,
                          Eigen::OuterStride<>>;

template <int order, class T>
Matrix<T, order> map(const Buffer<T>& buffer, const MatrixLayout& layout, Index item, Index rows,
                     Index columns) {
  return {&buffer[item * layout.batch_stride], rows, columns, Eigen::OuterStride<>(layout.leading)};
}

template <int a_order, int b_order, class T>
void measure_product(const Case& spec, MatmulWorkload<T>& w) {
  const auto multiply = [&](Index copy, Index item) {
    map<Eigen::RowMajor>(w.c, w.c_layout, item, w.m, w.n).noalias() =
        map<a_order>(w.a, w.a_layout, item, w.m, w.k) *
        map<b_order>(w.b[copy], w.b_layout, item, w.k, w.n);
  };
  measure(spec, "product", w, [&](Index copy) {
    if (w.batch == 1) return multiply(copy, 0);
#pragma omp parallel for
    for (Index item = 0; item < w.batch; ++item) multiply(copy, item);
  });
}

template <int a_order, class T>
void measure_for_b_order(const Case& spec, MatmulWorkload<T>& w) {
  if (w.b_layout.transposed) return measure_product<a_order, Eigen::ColMajor>(spec, w);
  measure_product<a_order, Eigen::RowMajor>(spec, w);
}

void run(const Case& spec) {
  with_matmul_workload(spec, [&](auto& w) {
    if (w.a_layout.transposed) return measure_for_b_order<Eigen::ColMajor>(spec, w);
    measure_for_b_order<Eigen::RowMajor>(spec, w);
  });
}

}  // namespace
}  // namespace bench

int main() {
  return bench::serve(std::string(EIGEN_VERSION_STRING) + ", " + Eigen::SimdInstructionSetsInUse(),
                      bench::run);
}
