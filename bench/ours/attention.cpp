#include "harness/attention_workload.hpp"
#include "ours/contestant.hpp"

namespace bench {
namespace {

template <class T>
void measure_sdpa(const Case& spec, AttentionWorkload& w, const std::vector<Buffer<T>>& keys,
                  const std::vector<Buffer<T>>& values) {
  const auto q = kd::view(w.q.data(), {w.batch, w.heads, w.queries, w.dim});
  const auto out =
      kd::view(w.out.data(), {w.batch, w.heads, w.queries, w.dim}).slice(3, 0, w.value_dim);
  std::vector<kd::View<const T, 4>> k, v;
  for (Index copy = 0; copy < w.copies(); ++copy) {
    k.emplace_back(kd::view(keys[copy].data(), {w.batch, w.kv_heads, w.keys, w.dim}));
    v.emplace_back(kd::view(values[copy].data(), {w.batch, w.kv_heads, w.keys, w.dim})
                       .slice(3, 0, w.value_dim));
  }
  kd::SdpaOptions options;
  if (w.causal) options.causal = kd::Causal::BottomRight;
  with_dispatcher(spec, [&](const auto& dispatcher) {
    measure(spec, "sdpa", w,
            [&](Index copy) { kd::sdpa(dispatcher, q, k[copy], v[copy], out, options); });
  });
}

// Also rounds `wide` itself, so that the reference sees the same values.
template <class Half>
std::vector<Buffer<Half>> narrowed(std::vector<Buffer<float>>& wide, std::uint32_t operand) {
  std::vector<Buffer<Half>> narrow;
  for (Buffer<float>& copy : wide) {
    narrow.emplace_back(copy.size(), operand, [](Index) { return Half{}; });
    const auto floats = kd::view(copy.data(), {copy.size()});
    const auto halves = kd::view(narrow.back().data(), {copy.size()});
    kd::convert(floats, halves);
    kd::convert(halves, floats);
  }
  return narrow;
}

template <class Half>
void measure_narrow(const Case& spec, AttentionWorkload& w) {
  measure_sdpa(spec, w, narrowed<Half>(w.k, 1), narrowed<Half>(w.v, 2));
}

void run(const Case& spec) {
  AttentionWorkload w(spec);
  if (spec.text("family") == "attention") return measure_sdpa(spec, w, w.k, w.v);
  if (spec.text("cache") == "bf16") return measure_narrow<kd::bfloat16>(spec, w);
  measure_narrow<kd::float16>(spec, w);
}

}  // namespace
}  // namespace bench

int main() { return bench::serve(bench::kdispatch_version(), bench::run); }
