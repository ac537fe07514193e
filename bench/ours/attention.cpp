#include "harness/attention_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run(const Case& spec) {
  AttentionWorkload w(spec);
  const auto q = kd::view(w.q.data(), {w.batch, w.heads, w.queries, w.dim});
  const auto out = kd::view(w.out.data(), {w.batch, w.heads, w.queries, w.dim});
  std::vector<kd::View<const float, 4>> k, v;
  for (Index copy = 0; copy < w.copies(); ++copy) {
    k.emplace_back(kd::view(w.k[copy].data(), {w.batch, w.kv_heads, w.keys, w.dim}));
    v.emplace_back(kd::view(w.v[copy].data(), {w.batch, w.kv_heads, w.keys, w.dim}));
  }
  kd::SdpaOptions options;
  if (w.causal) options.causal = kd::Causal::BottomRight;
  with_dispatcher(spec, [&](const auto& dispatcher) {
    measure(spec, "sdpa", w,
            [&](Index copy) { kd::sdpa(dispatcher, q, k[copy], v[copy], out, options); });
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
