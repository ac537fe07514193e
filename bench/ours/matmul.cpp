#include "harness/matmul_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

template <class T>
auto matrix(T* data, Index rows, Index columns, const MatrixLayout& layout) {
  return kd::view(data, {rows, columns}, {layout.row_stride, layout.column_stride});
}

template <class T>
auto matrices(T* data, Index batch, Index rows, Index columns, const MatrixLayout& layout) {
  return kd::view(data, {batch, rows, columns},
                  {layout.batch_stride, layout.row_stride, layout.column_stride});
}

// `weights_of(data)` makes B, as a view or packed, from one of its copies.
template <class T>
void measure_matmul(const Case& spec, MatmulWorkload<T>& w, auto a, auto weights_of, auto c) {
  std::vector<decltype(weights_of(nullptr))> b;
  for (const Buffer<T>& copy : w.b) b.push_back(weights_of(copy.data()));
  with_dispatcher(spec, [&](const auto& dispatcher) {
    measure(spec, "matmul", w, [&](Index copy) { kd::matmul(dispatcher, a, b[copy], c); });
  });
}

template <class T>
void run_typed(const Case& spec, MatmulWorkload<T>& w) {
  if (w.batch > 1) {
    const auto b = [&](const T* data) { return matrices(data, w.batch, w.k, w.n, w.b_layout); };
    return measure_matmul(spec, w, matrices<const T>(w.a.data(), w.batch, w.m, w.k, w.a_layout), b,
                          matrices(w.c.data(), w.batch, w.m, w.n, w.c_layout));
  }
  const auto a = matrix<const T>(w.a.data(), w.m, w.k, w.a_layout);
  const auto c = matrix(w.c.data(), w.m, w.n, w.c_layout);
  const auto raw = [&](const T* data) { return matrix(data, w.k, w.n, w.b_layout); };
  if (!w.packed) return measure_matmul(spec, w, a, raw, c);

  const kd::RuntimeDispatcher packer{packing_config(spec)};
  const auto packed = [&](const T* data) { return kd::pack_weights(packer, raw(data)); };
  if (spec.flag("fast") && w.copies() > 1)  // A call reads 16-bit codes and their scales.
    spec.report_figure("weight_bytes", double(kd::save_weights(packed(w.b[0].data())).size()));
  measure_matmul(spec, w, a, packed, c);
}

void run(const Case& spec) {
  with_matmul_workload(spec, [&](auto& workload) { run_typed(spec, workload); });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
