// The tiny cubes with their extents and the CPU known when compiling, as libxsmm knows them.
#include "harness/matmul_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

template <int size>
void multiply(const float* a, const float* b, float* c) {
  kd::matmul(kd::Dispatcher<kd::Config{.max_threads = 1}>{}, kd::view<size, size>(a),
             kd::view<size, size>(b), kd::view<size, size>(c));
}

template <int size>
void measure_cube(const Case& spec, MatmulWorkload<float>& w) {
  if (w.m != size) return;
  const float *a = w.a.data(), *b = w.b[0].data();
  float* c = w.c.data();
  if (w.batch == 1) return measure(spec, "matmul", w, [=](Index) { multiply<size>(a, b, c); });

  const auto multiply_items = [=](std::size_t first, std::size_t count) {
    for (std::size_t item = first; item < first + count; ++item) {
      const std::size_t offset = item * size * size;
      multiply<size>(a + offset, b + offset, c + offset);
    }
  };
  const Index threads = spec.threads();
  measure(spec, "matmul", w, [&](Index) {
    if (threads == 1) return multiply_items(0, w.batch);
    kd::par_for(w.batch, w.batch / threads, multiply_items);
  });
}

template <int... sizes>
void run(const Case& spec) {
  MatmulWorkload<float> w(spec);
  (measure_cube<sizes>(spec, w), ...);
}

}  // namespace
}  // namespace bench

int main() {
  return bench::serve(bench::kdispatch_version() + ", compiled for the CPU",
                      bench::run<BENCH_TINY_SIZES>);
}
