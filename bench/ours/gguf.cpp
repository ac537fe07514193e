// matmul on weights imported from GGUF's blocks.
#include "harness/gguf_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run(const Case& spec) {
  GgufWorkload w(spec);
  const kd::RuntimeDispatcher dispatcher{{.max_threads = spec.threads()}};
  const kd::Weights weights =
      kd::import_gguf_weights(dispatcher, kd::GgufType{w.type}, std::as_bytes(std::span(w.b)),
                              {.inputs = w.k, .outputs = w.n});
  const auto a = kd::view(w.a.data(), {w.m, w.k});
  const auto c = kd::view(w.c.data(), {w.m, w.n});
  measure(spec, "matmul", w,
          [&](Index) { kd::matmul(dispatcher, a, weights, c, {.quantize_activations = true}); });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
