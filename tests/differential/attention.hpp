// The rotary embedding and the attention block.
#pragma once

#include <numeric>

#include "differential/sdpa.hpp"

namespace differential {

inline kd::RopeStyle draw_style(Draw& draw) {
  const bool interleaved = draw.random.one_in(2);
  draw.note("interleaved", interleaved);
  return interleaved ? kd::RopeStyle::Interleaved : kd::RopeStyle::HalfSplit;
}

/// 8 roundings of max |x|, at any position.
inline Problem draw_rope(Draw& draw) {
  Random& random = draw.random;
  const Extents<4> extents{random.between(1, 2), random.between(1, 3), draw.extent(20),
                           draw.extent(140)};
  const auto x = draw.writable<float>("x", extents);
  const auto y = random.one_in(3) ? x : draw.writable<float>("y", extents);
  draw.season(x, {not_a_number});
  const auto positions =
      draw.input<std::int64_t>("positions", draw.broadcast<2>({extents[0], extents[2]}));
  for_each_element(positions, [&](std::int64_t& at) { at = random.between(0, 1'000'000); });
  const Index pairs = random.one_in(2) ? extents[3] / 2 : random.between(0, extents[3] / 2);
  const auto frequencies = draw.input<float, 1>("frequencies", {pairs});
  const kd::RopeOptions options{draw_style(draw), random.among({1.0F, 1.0F, 1.3F})};
  draw.note("magnitude", options.magnitude);
  draw.expect(
      y, reference::rope(x, positions, values_of(frequencies), options.style, options.magnitude),
      Values(y.size(), rounding(8, options.magnitude * largest_magnitude(values_of(x)))));
  return draw.finish("rope",
                     [=](const auto& on) { kd::rope(on, x, positions, frequencies, y, options); });
}

/// The block as its parts, each in double precision and then rounded to float. It appends to the
/// cache in `options`, which it needs, and in which every sequence holds `past` tokens.
inline Values block_by_parts(const kd::View<float, 3>& x, const kd::View<float, 3>& qkv_weights,
                             const kd::View<float, 3>& out_weights, const kd::View<float, 3>& y,
                             const kd::AttentionBlockOptions& options, Index past) {
  const Index batch = x.extent(0);
  const Index seq = x.extent(1);
  const Index dim = options.cache->k.extent(3);
  std::vector<float> projected(batch * seq * qkv_weights.extent(2));
  const auto rows = kd::view(projected, {batch, seq, qkv_weights.extent(2)});
  assign(rows, reference::matmul(x, qkv_weights, rows, {.bias = options.qkv_bias}));

  const Index turned = options.heads + options.kv_heads;
  const auto heads =
      kd::view(projected, {batch, seq, turned + options.kv_heads, dim}).permuted({0, 2, 1, 3});
  for (const auto& [part, gamma] :
       {std::pair{heads.slice(1, 0, options.heads), options.q_norm},
        {heads.slice(1, options.heads, options.kv_heads), options.k_norm}}) {
    if (gamma)
      assign(part, reference::rms_norm(values_of(part), values_of(*gamma), options.norm_epsilon));
  }
  if (options.frequencies) {
    std::vector<std::int64_t> positions(seq);
    std::iota(positions.begin(), positions.end(), past);
    assign(heads.slice(1, 0, turned),
           reference::rope(heads.slice(1, 0, turned), kd::view(positions, {1, seq}),
                           values_of(*options.frequencies), options.rope.style,
                           options.rope.magnitude));
  }
  const kd::KvCache& cache = *options.cache;
  assign(cache.k.slice(2, past, seq), values_of(heads.slice(1, options.heads, options.kv_heads)));
  assign(cache.v.slice(2, past, seq), values_of(heads.slice(1, turned, options.kv_heads)));

  std::vector<float> attended(batch * seq * options.heads * dim);
  assign(kd::view(attended, {batch, seq, options.heads, dim}).permuted({0, 2, 1, 3}),
         reference::sdpa(heads.slice(1, 0, options.heads), cache.k.slice(2, 0, past + seq),
                         cache.v.slice(2, 0, past + seq), options.sdpa));
  return reference::matmul(kd::view(attended, {batch, seq, options.heads * dim}), out_weights, y,
                           {.bias = options.out_bias});
}

/// The bounds of its parts compound. With weights that keep each step's values of the order of 1,
/// as here, the result is within 32 roundings of 1.
inline Problem draw_attention_block(Draw& draw) {
  Random& random = draw.random;
  const Index batch = random.between(1, 2);
  const Index seq = random.one_in(2) ? 1 : random.between(2, 40);
  const Index past = random.one_in(2) ? 0 : draw.extent(100);
  const Index model_dim = random.between(1, 70);
  const Index dim = random.among({1, 2, 8, 19, 32});
  kd::AttentionBlockOptions options{.kv_heads = random.between(1, 2)};
  options.heads = options.kv_heads * random.between(1, 3);

  const auto draw_weights = [&](const char* name, Index k, Index n) {
    const auto weights = draw.writable<float, 3>(name, {1, k, n});
    for_each_element(weights, [&](float& w) { w /= std::sqrt(static_cast<float>(k)); });
    return weights;
  };
  const auto x = draw.input<float, 3>("x", {batch, seq, model_dim});
  const auto qkv = draw_weights("qkv", model_dim, (options.heads + 2 * options.kv_heads) * dim);
  const auto out = draw_weights("out", options.heads * dim, random.between(1, 70));
  const auto y = draw.writable<float, 3>("y", {batch, seq, out.extent(2)});
  if (random.one_in(2)) options.qkv_bias = draw.input<float, 1>("qkv_bias", {qkv.extent(2)});
  if (random.one_in(2)) options.out_bias = draw.input<float, 1>("out_bias", {out.extent(2)});
  if (random.one_in(2)) options.frequencies = draw.input<float, 1>("frequencies", {dim / 2});
  options.rope = {draw_style(draw), random.among({1.0F, 0.9F})};
  if (random.one_in(3)) options.q_norm = draw.input<float, 1>("q_norm", {dim});
  if (random.one_in(3)) options.k_norm = draw.input<float, 1>("k_norm", {dim});
  options.norm_epsilon = 0.25;
  options.sdpa = draw_masks(draw, {batch, options.heads, seq, past + seq});
  // With a cache, only `causal` places the queries among the keys, as a window needs.
  if (options.sdpa.causal == kd::Causal::None) options.sdpa.window = 0;
  const auto cache =
      draw.writable<float, 5>("cache", {2, batch, options.kv_heads, past + seq, dim});
  const auto lengths = draw.writable<std::int64_t, 1>("lengths", {batch});
  fill(lengths, past);
  options.cache = kd::KvCache{cache.select(0, 0), cache.select(0, 1), lengths};

  const Values old_cache = values_of(cache);
  draw.expect(y, block_by_parts(x, qkv, out, y, options, past), Values(y.size(), rounding(32, 1)));
  const Values new_cache = values_of(cache);
  assign(cache, old_cache);
  if (past == 0 && random.one_in(2)) {
    options.cache.reset();
  } else {
    draw.expect(cache, new_cache, Values(cache.size(), rounding(32, 1)));
  }
  draw.note("cached", options.cache.has_value());
  return draw.finish("attention_block", [=](const auto& on) {
    kd::attention_block(on, x, qkv.select(0, 0), out.select(0, 0), y, options);
  });
}

}  // namespace differential
