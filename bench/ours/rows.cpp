#include "harness/rows_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run(const Case& spec) {
  RowsWorkload w(spec);
  const auto x = kd::view(w.x.data(), {w.rows, w.columns});
  const auto gamma = kd::view(w.gamma.data(), {w.columns});
  const auto beta = kd::view(w.beta.data(), {w.columns});
  const auto y = kd::view(w.y.data(), {w.rows, w.columns});
  with_dispatcher(spec, [&](const auto& dispatcher) {
    switch (w.kernel) {
      case RowKernel::Softmax:
        return measure(spec, "softmax", w, [&](Index) { kd::softmax(dispatcher, x, y); });
      case RowKernel::LayerNorm:
        return measure(spec, "layer_norm", w, [&](Index) {
          kd::layer_norm(dispatcher, x, gamma, beta, y, {.epsilon = RowsWorkload::epsilon});
        });
      case RowKernel::RmsNorm:
        return measure(spec, "rms_norm", w, [&](Index) {
          kd::rms_norm(dispatcher, x, gamma, y, {.epsilon = RowsWorkload::epsilon});
        });
      case RowKernel::Gelu:
        return measure(spec, "activate", w,
                       [&](Index) { kd::activate(dispatcher, x, y, kd::Activation::Gelu); });
    }
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
