#include "harness/rows_workload.hpp"
#include "harness/small_op_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run_small_op(const Case& spec) {
  SmallOpWorkload w(spec);
  const auto x = kd::view(w.x.data(), {w.rows, w.columns});
  const auto other = kd::view(w.other.data(), {w.rows, w.columns});
  const auto y = kd::view(w.y.data(), {w.rows, w.outputs});
  const auto reduced = y.select(1, 0);
  const auto measure_if = [&](const char* op, const auto& call) {
    if (w.op == op) measure(spec, op, w, [&](Index) { call(); });
  };
  with_dispatcher(spec, [&](const auto& on) {
    measure_if("softplus", [&] { kd::activate(on, x, y, kd::Activation::Softplus); });
    measure_if("exp", [&] { kd::activate(on, x, y, kd::Activation::Exp); });
    measure_if("squared_relu", [&] { kd::activate(on, x, y, kd::Activation::SquaredRelu); });
    measure_if("subtract", [&] { kd::subtract(on, x, other, y); });
    measure_if("divide", [&] { kd::divide(on, x, other, y); });
    measure_if("l2_norm", [&] { kd::l2_norm(on, x, y); });
    measure_if("reduce_sum", [&] { kd::reduce_sum(on, x, reduced); });
    measure_if("reduce_mean", [&] { kd::reduce_mean(on, x, reduced); });
    measure_if("reduce_max", [&] { kd::reduce_max(on, x, reduced); });
  });
}

void run(const Case& spec) {
  if (spec.text("family") == "small-ops") return run_small_op(spec);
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
