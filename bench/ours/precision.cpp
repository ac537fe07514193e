// matmul in each mix of types, and in f32 on the same values.
#include "harness/precision_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

template <class B>
auto matrix_of(const auto& w, const Buffer<B>& b) {
  return kd::view(b.data(), {w.k, w.n}, {w.b_layout.row_stride, w.b_layout.column_stride});
}

// Through their saved bytes, which is far quicker than quantizing again.
template <class Weights>
std::vector<Weights> copies_of(const Case& spec, const Weights& weights, Index count) {
  if (count == 1) return {weights};
  const std::vector<std::byte> saved = kd::save_weights(weights);
  spec.report_figure("weight_bytes", double(saved.size()));
  std::vector<Weights> copies;
  while (std::ssize(copies) < count) {
    const auto bytes =
        std::make_shared<Buffer<std::byte>>(saved.size(), 0, [&](Index i) { return saved[i]; });
    copies.push_back(kd::load_weights<Weights>({bytes->data(), saved.size()}, bytes));
  }
  return copies;
}

// One type of dispatcher serves all cases, which keeps the build short.
template <class B, class... Options>
void measure_matmul(const Case& spec, auto& w, const std::vector<B>& b, const Options&... options) {
  if (std::ssize(b) != w.copies()) throw std::invalid_argument("only packed weights are copied");
  const kd::RuntimeDispatcher dispatcher{{.max_threads = spec.threads()}};
  const auto a = kd::view(w.a.data(), {w.m, w.k});
  const auto c = kd::view(w.c.data(), {w.m, w.n});
  measure(spec, "matmul", w,
          [&](Index copy) { kd::matmul(dispatcher, a, b[copy], c, options...); });
}

template <class A, class B, class C>
void run_typed(const Case& spec) {
  PrecisionWorkload<A, C> w(spec);
  const Buffer<B> b = w.template make_b<B>();
  if (w.packed) {
    measure_matmul(spec, w, copies_of(spec, kd::pack_weights(matrix_of(w, b)), w.copies()));
  } else {
    measure_matmul(spec, w, std::vector{matrix_of(w, b)});
  }
}

void run_quantized(const Case& spec, int bits) {
  PrecisionWorkload<float, float> w(spec);
  const Buffer<float> b = w.make_b<float>();
  const bool coarse = spec.text("activations") == "coarse";
  const kd::QuantizedWeights quantized =
      kd::quantize_weights(matrix_of(w, b), {bits, coarse ? 128 : 32, coarse});
  measure_matmul(
      spec, w, copies_of(spec, quantized, w.copies()),
      kd::QuantizedMatmulOptions{.quantize_activations = spec.text("activations") != "f32"});
}

void run(const Case& spec) {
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
