#include "harness/linear_attention_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

void run(const Case& spec) {
  LinearAttentionWorkload w(spec);
  const auto heads_of = [&](const Buffer<float>& buffer, Index heads, Index width) {
    return kd::view(buffer.data(), {w.batch, w.tokens, heads, width}).permuted({0, 2, 1, 3});
  };
  const auto q = heads_of(w.q, w.key_heads, w.key_dim), k = heads_of(w.k, w.key_heads, w.key_dim);
  const auto v = heads_of(w.v, w.heads, w.value_dim), out = heads_of(w.out, w.heads, w.value_dim);
  kd::LinearAttentionOptions options{.decay = heads_of(w.decay, w.heads, 1), .scale = w.scale};
  if (w.delta_rule) options.beta = heads_of(w.beta, w.heads, 1).select(3, 0);
  with_dispatcher(spec, [&](const auto& dispatcher) {
    measure(spec, "linear_attention", w, [&](Index copy) {
      const auto state =
          kd::view(w.states[copy].data(), {w.batch, w.heads, w.key_dim, w.value_dim});
      kd::linear_attention(dispatcher, q, k, v, state, out, options);
    });
  });
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
