// sdpa, the rotary embedding and the attention block.
#pragma once

#include <numeric>

#include "differential/draw.hpp"

namespace differential {

template <class T>
double longest_row(const kd::View<T, 4>& x) {
  const Values values = values_of(x);
  double longest = 0;
  for (auto row = values.begin(); row != values.end(); row += x.extent(3)) {
    double squares = 0;
    for (Index i = 0; i < x.extent(3); ++i) squares += row[i] * row[i];
    if (std::isfinite(squares)) longest = std::max(longest, std::sqrt(squares));
  }
  return longest;
}

/// keys + 8 + (head_dim + 8) S roundings of max |v|, where S = |scale| max ||q|| max ||k|| +
/// max |bias| is the most that a score can be.
template <class Cache>
double sdpa_bound(const reference::Heads& q, const kd::View<Cache, 4>& k,
                  const kd::View<Cache, 4>& v, const kd::SdpaOptions& options) {
  const double scale = options.scale ? *options.scale : 1 / std::sqrt(q.extent(3));
  const double score = std::abs(scale) * longest_row(q) * longest_row(k) +
                       (options.bias ? largest_magnitude(values_of(*options.bias)) : 0);
  return rounding(k.extent(2) + 8 + (q.extent(3) + 8) * score, largest_magnitude(values_of(v)));
}

inline kd::View<const std::int64_t, 1> draw_lengths(Draw& draw, const char* name, Index batch,
                                                    Index most) {
  const auto lengths = draw.writable<std::int64_t, 1>(name, {batch});
  for_each_element(lengths, [&](std::int64_t& length) {
    length = draw.random.between(0, most);
    draw.note("length", length);
  });
  return lengths;
}

/// Makes each row a run of `shows` between two of `hides`, as padding and bands are. A few rows
/// keep what they hold within the run.
template <class T>
void carve_runs(Random& random, const kd::View<T, 4>& rows, T hides, T shows) {
  const Index keys = rows.extent(3);
  for (Index at = 0; keys > 0 && at < rows.size() / keys; ++at) {
    const auto row = rows.select(0, at / rows.extent(2) / rows.extent(1))
                         .select(0, at / rows.extent(2) % rows.extent(1))
                         .select(0, at % rows.extent(2));
    const Index begin = random.one_in(2) ? 0 : random.between(0, keys);
    const Index end = random.between(begin, keys);
    const bool keeps = random.one_in(100);
    for (Index key = 0; key < keys; ++key)
      row(key) = key < begin || key >= end ? hides : keeps ? row(key) : shows;
  }
}

inline kd::SdpaOptions draw_masks(Draw& draw, const Extents<4>& scores) {
  Random& random = draw.random;
  kd::SdpaOptions options;
  options.causal = random.among({kd::Causal::None, kd::Causal::TopLeft, kd::Causal::BottomRight});
  if (options.causal != kd::Causal::None && random.one_in(3)) options.window = draw.extent(100);
  if (random.one_in(3)) options.scale = random.among({0.7F, -0.3F, 0.01F});
  if (random.one_in(4)) options.softcap = random.among({0.5F, 30.0F});
  if (random.one_in(4)) {
    const auto bias = draw.input<float>("bias", draw.broadcast(scores));
    if (random.one_in(2)) carve_runs(random, bias, static_cast<float>(-infinity), 0.0F);
    options.bias = bias;
  }
  if (random.one_in(4)) {
    const auto mask = draw.input<bool>("mask", draw.broadcast(scores));
    const Index rarity = random.among({2, 2, 40});
    for_each_element(mask, [&](bool& visible) { visible = random.one_in(rarity); });
    if (random.one_in(2)) carve_runs(random, mask, false, true);
    options.mask = mask;
  }
  draw.note("causal", options.causal);
  draw.note("window", options.window);
  draw.note("scale", options.scale.value_or(not_a_number));
  draw.note("softcap", options.softcap);
  return options;
}

template <class Cache>
Problem draw_sdpa_with(Draw& draw) {
  Random& random = draw.random;
  const bool decodes = random.one_in(2);
  const Index batch = random.between(1, 2);
  const Index kv_heads = random.between(1, 2);
  const Index heads = kv_heads * random.among({1, 1, 2, decodes ? 7 : 3});
  const Index queries = decodes ? random.between(1, 3) : draw.extent(80);
  const Index keys = draw.extent(decodes || random.one_in(10) ? 1200 : 150);
  const Index dim = std::max<Index>(draw.extent(70), 1);
  const Index value_dim = random.one_in(2) ? dim : draw.extent(70);

  const auto q = draw.input<float, 4>("q", {batch, heads, queries, dim});
  const auto k = draw.input<Cache, 4>("k", {batch, kv_heads, keys, dim});
  const auto v = draw.input<Cache, 4>("v", {batch, kv_heads, keys, value_dim});
  const auto out = draw.writable<float, 4>("out", {batch, heads, queries, value_dim});
  // Hidden keys and values must be finite.
  if (draw.flavour != Flavour::Denormal) {
    draw.season(q, {not_a_number});
  } else {
    const double least_normal = std::same_as<Cache, kd::float16> ? 0x1p-14 : 0x1p-126;
    for_each_element(
        v, [&](Cache& x) { x = Cache(static_cast<float>(random.real() * least_normal)); });
  }
  draw.note("cache", kd::detail::element_type_of<Cache>);
  kd::SdpaOptions options = draw_masks(draw, {batch, heads, queries, keys});
  if (random.one_in(4)) options.kv_lengths = draw_lengths(draw, "kv_lengths", batch, keys);
  if (random.one_in(4)) options.q_lengths = draw_lengths(draw, "q_lengths", batch, queries);
  draw.expect(out, reference::sdpa(q, k, v, options),
              Values(out.size(), sdpa_bound(q, k, v, options)));
  return draw.finish("sdpa", [=](const auto& on) { kd::sdpa(on, q, k, v, out, options); });
}

inline Problem draw_sdpa(Draw& draw) {
  return draw.random.among<Problem (*)(Draw&)>({draw_sdpa_with<float>, draw_sdpa_with<float>,
                                                draw_sdpa_with<kd::bfloat16>,
                                                draw_sdpa_with<kd::float16>})(draw);
}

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
  const kd::RopeOptions options{draw_style(draw)};
  draw.expect(y, reference::rope(x, positions, values_of(frequencies), options.style),
              Values(y.size(), rounding(8, largest_magnitude(values_of(x)))));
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
  if (options.frequencies) {
    std::vector<std::int64_t> positions(seq);
    std::iota(positions.begin(), positions.end(), past);
    assign(heads.slice(1, 0, turned),
           reference::rope(heads.slice(1, 0, turned), kd::view(positions, {1, seq}),
                           values_of(*options.frequencies), options.rope.style));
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
  options.rope.style = draw_style(draw);
  options.sdpa = draw_masks(draw, {batch, options.heads, seq, past + seq});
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
