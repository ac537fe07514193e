// matmul in each mix of types, and in f32 on the same values.
#include "harness/precision_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

template <class B>
auto matrix_of(const auto& w, const Buffer<B>& b) {
  return kd::view(b.data(), {w.k, w.n}, {w.b_layout.row_stride, w.b_layout.column_stride});
}

// `make()` gives a copy of B. One type of dispatcher serves all cases, which keeps the build short.
template <class Workload, class... Options>
void measure_matmul(const Case& spec, Workload& w, const auto& make, const Options&... options) {
  const kd::RuntimeDispatcher dispatcher{{.max_threads = spec.threads()}};
  const auto a = kd::view(w.a.data(), {w.m, w.k});
  const auto c = kd::view(w.c.data(), {w.m, w.n});
  std::vector<decltype(make())> b;
  for (Index copy = 0; copy < w.copies(); ++copy) b.push_back(make());
  if constexpr (!requires { b[0].data(); }) {
    if (w.copies() > 1) spec.report_figure("weight_bytes", double(kd::save_weights(b[0]).size()));
  }
  measure(spec, "matmul", w,
          [&](Index copy) { kd::matmul(dispatcher, a, b[copy], c, options...); });
}

template <class A, class B, class C>
void run_typed(const Case& spec) {
  PrecisionWorkload<A, C> w(spec);
  const Buffer<B> b = w.template make_b<B>();
  if (w.packed) {
    measure_matmul(spec, w, [&] { return kd::pack_weights(matrix_of(w, b)); });
  } else {
    if (w.copies() > 1) throw std::invalid_argument("only packed weights are copied");
    measure_matmul(spec, w, [&] { return matrix_of(w, b); });
  }
}

void run_quantized(const Case& spec, int bits) {
  PrecisionWorkload<float, float> w(spec);
  const Buffer<float> b = w.make_b<float>();
  const auto quantize = [&] { return kd::quantize_weights(matrix_of(w, b), {.bits = bits}); };
  measure_matmul(
      spec, w, quantize,
      kd::QuantizedMatmulOptions{.quantize_activations = spec.text("activations") == "q8"});
}

void run(const Case& spec) {
  if (spec.threads() > 1) pin_threads();
  const std::string& weights = spec.text("weights");
  if (weights == "q8") return run_quantized(spec, 8);
  if (weights == "q4") return run_quantized(spec, 4);
  if (weights == "s8") return run_typed<std::uint8_t, std::int8_t, std::int32_t>(spec);
  if (weights == "f32") return run_typed<float, float, float>(spec);
  if (weights == "f16") return run_typed<float, kd::float16, float>(spec);
  if (spec.text("activations") == "f32") return run_typed<float, kd::bfloat16, float>(spec);
  run_typed<kd::bfloat16, kd::bfloat16, float>(spec);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
