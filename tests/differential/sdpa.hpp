// sdpa, with all of its options in any combination.
#pragma once

#include <algorithm>
#include <cstdint>

#include "differential/rounded.hpp"

namespace differential {

/// Over the rows of a tensor, the most of each of three norms of their finite elements.
struct RowSizes {
  double largest = 0;
  double length = 0;
  double sum = 0;
};

template <class T>
RowSizes row_sizes(const kd::View<T, 4>& x,
                   const std::optional<kd::View<const float, 3>>& scales = {}) {
  const Values values = values_of(x);
  const Index dim = x.extent(3);
  RowSizes most;
  for (Index row = 0; dim > 0 && row < x.size() / dim; ++row) {
    const double scale = reference::scale_at(
        scales,
        {row / x.extent(2) / x.extent(1), row / x.extent(2) % x.extent(1), row % x.extent(2)});
    RowSizes one;
    for (Index i = 0; i < dim; ++i) {
      const double size = std::abs(values[row * dim + i] * scale);
      if (!std::isfinite(size)) continue;
      one = {std::max(one.largest, size), one.length + size * size, one.sum + size};
    }
    most = {std::max(most.largest, one.largest), std::max(most.length, std::sqrt(one.length)),
            std::max(most.sum, one.sum)};
  }
  return most;
}

struct SdpaBounds {
  double out;
  double log_sum_exp;
};

/// As docs/guarantees.md states them for floats. `quantize_activations` adds what rounding to 16
/// bits does, which is less where Q and K `round_exactly`. The reference itself rounds to 8 bits.
template <class Cache>
SdpaBounds sdpa_bounds(const reference::Heads& q, const kd::View<Cache, 4>& k,
                       const kd::View<Cache, 4>& v, Index keys, const kd::SdpaOptions& options,
                       bool round_exactly) {
  const RowSizes of_q = row_sizes(q);
  const RowSizes of_k = row_sizes(k, options.k_scales);
  const double value = row_sizes(v, options.v_scales).largest;
  const double scale = std::abs(options.scale ? *options.scale : 1 / std::sqrt(q.extent(3)));
  const double score = scale * of_q.length * of_k.length +
                       (options.bias ? largest_magnitude(values_of(*options.bias)) : 0) +
                       (options.sinks ? largest_magnitude(values_of(*options.sinks)) : 0);
  const double steps = static_cast<double>(keys + 8) + static_cast<double>(q.extent(3) + 8) * score;
  if (!options.quantize_activations) return {rounding(steps, value), rounding(steps, 1)};
  const double shift = scale * (of_q.largest * of_k.sum / 16000 +
                                of_k.largest * of_q.sum / (round_exactly ? 16000 : 4000));
  return {rounding(steps, value) + (2 * shift + 0.001) * value + 0x1p-100,
          rounding(steps, 1) + shift};
}

/// What `Precision::Fast` adds for each query. As in `fast_error`, the errors mostly cancel: those
/// of a score's terms, and then those of the keys, by the Euclidean norm of the softmax's weights.
template <class Cache>
std::vector<SdpaBounds> fast_sdpa_errors(const reference::Heads& q, const kd::View<Cache, 4>& k,
                                         const kd::View<Cache, 4>& v,
                                         const kd::SdpaOptions& options) {
  const double scale = std::abs(options.scale ? *options.scale : 1 / std::sqrt(q.extent(3)));
  const double shift =
      2 * scale *
      fast_error(row_sizes(q).length * row_sizes(k, options.k_scales).length, q.extent(3), 0);
  const double value = row_sizes(v, options.v_scales).largest;
  std::vector<SdpaBounds> errors;
  reference::for_each_query(q, options, [&](Index item, Index head, Index query) {
    const reference::Sequence sequence(options, item, q.extent(2), k.extent(2));
    const Values scores = reference::scores_of(q, k, sequence, head, query);
    const Values weights = reference::softmax(scores, std::ssize(scores));
    const double norm = norms_of(weights, 1, sequence.keys)[0];
    errors.push_back({std::isfinite(norm) ? (shift + 0x1p-9) * norm * value : 0, shift});
  });
  return errors;
}

inline kd::View<std::int64_t, 1> draw_lengths(Draw& draw, const char* name, Index batch,
                                              Index most) {
  const auto lengths = draw.writable<std::int64_t, 1>(name, {batch});
  for_each_element(lengths, [&](std::int64_t& length) {
    length = draw.random.between(0, most);
    draw.note("length", length);
  });
  return lengths;
}

/// Sequences with no tokens, with one, and with many, but none with more than `most`.
inline kd::View<const std::int64_t, 1> draw_offsets(Draw& draw, Index batch, Index most) {
  const auto offsets = draw.writable<std::int64_t, 1>("q_offsets", {batch + 1});
  offsets(0) = 0;
  for (Index i = 0; i < batch; ++i) {
    const Index count =
        std::min(most, draw.random.among<Index>({0, 1, most, draw.random.between(0, most)}));
    offsets(i + 1) = offsets(i) + count;
    draw.note("tokens", count);
  }
  return offsets;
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
  if (random.one_in(3)) options.window = draw.extent(random.one_in(3) ? 4 : 100);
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
  if (random.one_in(4)) {
    const auto sinks = draw.input<float, 1>("sinks", {scores[1]});
    for_each_element(sinks, [&](float& sink) {
      sink = static_cast<float>(random.one_in(8) ? -infinity : 5 * random.real());
    });
    options.sinks = sinks;
  }
  draw.note("causal", options.causal);
  draw.note("window", options.window);
  draw.note("scale", options.scale.value_or(not_a_number));
  draw.note("softcap", options.softcap);
  return options;
}

/// K or V, and its scales if it has 8 bits.
template <class Cache>
struct DrawnCache {
  /// If it is `written`, it has a scale for each row. If `distinct`, no two elements coincide.
  DrawnCache(Draw& draw, const char* name, const Extents<4>& extents, bool distinct,
             bool written = false)
      : values(distinct ? draw.writable<Cache>(name, extents) : draw.input<Cache>(name, extents)) {
    if constexpr (std::is_integral_v<Cache>) {
      for_each_element(values,
                       [&](Cache& x) { x = static_cast<Cache>(draw.random.between(-128, 127)); });
      const Extents<3> rows{extents[0], extents[1], extents[2]};
      scales = draw.writable<float>("scales",
                                    written || draw.random.one_in(2) ? rows : draw.broadcast(rows));
      for_each_element(*scales,
                       [&](float& scale) { scale = draw.random.one_in(20) ? 0 : scale / 128; });
    }
  }

  void spoil(Index page, Index slot) const {
    if constexpr (std::is_integral_v<Cache>) {
      if (scales->extent(0) == values.extent(0) && scales->extent(2) == values.extent(2))
        fill(scales->select(0, page).select(1, slot), not_a_number);
    } else {
      fill(values.select(0, page).select(1, slot), Cache(static_cast<float>(not_a_number)));
    }
  }

  kd::View<Cache, 4> values;
  std::optional<kd::View<float, 3>> scales;
};

/// Draws the pages that the sequences read, which they may share. All other entries of the table,
/// and all other slots, become what no call could read unnoticed.
template <class Cache>
void lay_out_pages(Random& random, const kd::View<std::int64_t, 2>& table, Index tokens,
                   const DrawnCache<Cache>& k, const DrawnCache<Cache>& v,
                   const kd::SdpaOptions& options) {
  const Index pages = k.values.extent(0);
  const Index size = k.values.extent(2);
  std::vector<bool> is_read(pages * size);
  for_each_element(table, [&](std::int64_t& page) {
    page = random.among<Index>({-1, Index{1} << 40});
  });
  for (Index item = 0; item < table.extent(0); ++item) {
    const reference::Sequence sequence(options, item, tokens, 0);
    for (Index key = 0; key < sequence.keys; ++key) {
      bool seen = false;
      for (Index query = 0; query < sequence.queries; ++query) seen |= sequence.reaches(query, key);
      if (!seen) continue;
      std::int64_t& page = table(item, key / size);
      if (page < 0 || page >= pages) page = random.between(0, pages - 1);
      is_read[page * size + key % size] = true;
    }
  }
  for (Index slot = 0; slot < pages * size; ++slot) {
    if (is_read[slot]) continue;
    k.spoil(slot / size, slot % size);
    v.spoil(slot / size, slot % size);
  }
}

/// Makes each row whole steps of its largest magnitude over 127.
template <class T>
void snap_to_codes(Random& random, const kd::View<T, 4>& rows) {
  constexpr float step = std::is_integral_v<T> ? 1 : 0x1p-7F;
  for_each_element(rows, [&](T& x) {
    x = static_cast<T>(step * static_cast<float>(random.between(-127, 127)));
  });
  fill(rows.slice(3, 0, 1), static_cast<T>(127 * step));
}

/// Returns Q or K with each row rounded to 8 bits. First it sets to 0 the few elements that lie so
/// near a tie that they might round either way.
template <class T>
Values round_without_ties(const kd::View<T, 4>& rows) {
  const Index dim = rows.extent(3);
  BoundedRows elements = exactly(values_of(rows));
  // The kernels scale an element, and may shift it by 128, before they round it.
  for (Bounded& element : elements) element.error = std::abs(element.value) * 0x1p-15;
  elements = rounded(elements, dim, {dim});
  Values values;
  for_each_element(rows, [&](T& x) {
    const Bounded& element = elements[values.size()];
    const bool is_tie = element.error > 1e-3 * std::abs(element.value) + 0x1p-126;
    if (is_tie) x = T(0.0F);
    values.push_back(is_tie ? 0 : element.value);
  });
  return values;
}

/// Each element once, even where several coincide.
template <class T, std::size_t Rank>
void enlarge(const kd::View<T, Rank>& x, double factor) {
  for_each_element(x, [&](T& element) {
    if (std::abs(element) <= 1) element = T(static_cast<float>(element * factor));
  });
}

/// Any key or value, seen or hidden, may be non-finite. Extreme values overflow their sum.
template <class Cache>
void season_attention(Draw& draw, const kd::View<float, 4>& q, const DrawnCache<Cache>& k,
                      const DrawnCache<Cache>& v) {
  Random& random = draw.random;
  constexpr bool has_scales = std::is_integral_v<Cache>;
  if (draw.flavour == Flavour::NonFinite) {
    if (random.one_in(2)) draw.season(q);
    if constexpr (has_scales) {
      if (random.one_in(2)) draw.season(*k.scales, {not_a_number});
      if (v.scales->data() != k.scales->data()) draw.season(*v.scales);
    } else {
      if (random.one_in(2)) draw.season(k.values);
      if (!random.one_in(3)) draw.season(v.values);
    }
  } else if (draw.flavour == Flavour::Extreme && v.values.data() != k.values.data()) {
    draw.allow_flags();
    if constexpr (has_scales) {
      enlarge(*v.scales, 3e38);
    } else {
      enlarge(v.values, std::same_as<Cache, kd::float16> ? 6e4 : 3e38);
    }
  } else if constexpr (!has_scales) {
    const double least_normal = std::same_as<Cache, kd::float16> ? 0x1p-14 : 0x1p-126;
    if (draw.flavour != Flavour::Denormal) return;
    for_each_element(
        v.values, [&](Cache& x) { x = Cache(static_cast<float>(random.real() * least_normal)); });
  }
}

template <class Cache>
Problem draw_sdpa_with(Draw& draw) {
  Random& random = draw.random;
  const bool decodes = random.one_in(draw.is_fast() ? 10 : 2);
  const bool pays_to_round = draw.is_fast() && !decodes && !random.one_in(4);
  const bool ragged = random.one_in(3);
  const bool paged = random.one_in(3);
  const Index batch = random.between(1, ragged ? 4 : 2);
  const Index kv_heads = random.between(1, decodes ? 3 : 2);
  const Index heads = kv_heads * random.among({1, 1, 2, decodes ? 7 : 3});
  const Index queries = decodes         ? random.between(1, 3)
                        : pays_to_round ? random.between(48, 130)
                                        : draw.extent(80);
  const Index wanted_keys = pays_to_round ? random.between(64, random.one_in(10) ? 600 : 160)
                                          : draw.extent(decodes || random.one_in(10) ? 1200 : 150);
  const Index slots = paged ? random.among<Index>({1, 3, 16, 16, 50}) : wanted_keys;
  const Index entries = paged ? (wanted_keys + slots - 1) / slots : 1;
  const Index keys = entries * slots;
  // Decode multiplies integers only where both widths are whole vectors of them.
  const bool whole = random.one_in(std::is_integral_v<Cache> ? 2 : 6);
  const auto draw_width = [&] {
    if (pays_to_round && !whole) return random.between(24, 80);
    return whole ? random.among<Index>({32, 64, 96}) : draw.extent(random.one_in(8) ? 2 : 70);
  };
  const Index dim = std::max<Index>(draw_width(), 1);
  const Index value_dim = random.one_in(2) ? dim : draw_width();

  std::optional<kd::View<const std::int64_t, 1>> offsets;
  if (ragged) offsets = draw_offsets(draw, batch, queries);
  const Extents<3> rows{ragged ? 1 : batch, heads, ragged ? (*offsets)(batch) : queries};
  const auto q = draw.input<float, 4>("q", {rows[0], heads, rows[2], dim});
  const Index pages = paged ? random.between(1, entries + 2) : random.one_in(5) ? 1 : batch;
  const DrawnCache<Cache> k(draw, "k", {pages, kv_heads, slots, dim}, paged);
  DrawnCache<Cache> v(draw, "v", {pages, kv_heads, slots, value_dim}, paged);
  if (value_dim <= dim && random.one_in(6)) {  // as in latent attention
    v = k;
    v.values = k.values.slice(3, 0, value_dim);
  }
  const bool rounds = draw.is_fast() ? draw.flavour != Flavour::Denormal && random.one_in(10)
                                     : random.one_in(std::is_integral_v<Cache> ? 2 : 3);
  const bool round_exactly =
      rounds && draw.flavour != Flavour::Denormal && (draw.is_fast() || !random.one_in(3));
  if (round_exactly) {
    snap_to_codes(random, q);
    snap_to_codes(random, k.values);
  }
  const auto out = draw.writable<float, 4>("out", {rows[0], heads, rows[2], value_dim});
  season_attention(draw, q, k, v);
  draw.note("cache", kd::detail::element_type_of<Cache>);

  kd::SdpaOptions options = draw_masks(draw, {batch, heads, rows[2], keys});
  options.q_offsets = offsets;
  if (k.scales) options.k_scales = *k.scales;
  if (v.scales) options.v_scales = *v.scales;
  options.quantize_activations = rounds;
  if (paged || random.one_in(4)) options.kv_lengths = draw_lengths(draw, "kv_lengths", batch, keys);
  if (!ragged && random.one_in(4))
    options.q_lengths = draw_lengths(draw, "q_lengths", batch, queries);
  if (paged) {
    const auto table = draw.writable<std::int64_t, 2>("page_table", {batch, entries});
    lay_out_pages(random, table, rows[2], k, v, options);
    options.page_table = table;
  }

  // Some CPUs and plans multiply Q and K in 8 bits, so the result may be that of either form.
  const bool has_two_forms = rounds && !round_exactly;
  const Values q_values = has_two_forms ? round_without_ties(q) : Values();
  const Values k_values = has_two_forms ? round_without_ties(k.values) : Values();
  const std::vector<float> q_floats(q_values.begin(), q_values.end());
  const SdpaBounds bounds = sdpa_bounds(q, k.values, v.values, keys, options, round_exactly);
  const auto fast_errors =
      draw.is_fast() ? fast_sdpa_errors(q, k.values, v.values, options) : std::vector<SdpaBounds>();
  const auto expect_either = [&](const auto& view, double SdpaBounds::*part,
                                 const auto& result_of) {
    const Values plain = result_of(q, k.values);
    const Values in_bytes = has_two_forms ? result_of(kd::view(q_floats, q.extents()),
                                                      kd::view(k_values, k.values.extents()))
                                          : plain;
    BoundedRows results;
    for (std::size_t i = 0; i < plain.size(); ++i) {
      // Floats take over where 8 bits give NaN, as an infinity times a code of 0 does.
      const double other = std::isnan(in_bytes[i]) ? plain[i] : in_bytes[i];
      double bound = bounds.*part;
      if (draw.is_fast()) bound += fast_errors[i / (plain.size() / fast_errors.size())].*part;
      if (draw.is_fast() && std::isfinite(plain[i])) bound += 0x1p-9 * std::abs(plain[i]);
      results.push_back(either({plain[i], bound}, {other, bound}));
    }
    expect(draw, view, results);
    draw.allow_nan_for_infinities(plain);
  };
  expect_either(out, &SdpaBounds::out, [&](const auto& some_q, const auto& some_k) {
    return reference::sdpa(some_q, some_k, v.values, options);
  });
  if (random.one_in(3)) {
    const auto sums = draw.writable<float>("log_sum_exp", rows);
    options.log_sum_exp = sums;
    expect_either(sums, &SdpaBounds::log_sum_exp, [&](const auto& some_q, const auto& some_k) {
      return reference::log_sum_exp(some_q, some_k, options);
    });
  }
  return draw.finish(options.quantize_activations ? "sdpa, rounded" : "sdpa",
                     [=](const auto& on) { kd::sdpa(on, q, k.values, v.values, out, options); });
}

inline Problem draw_sdpa(Draw& draw) {
  return draw.random.among<Problem (*)(Draw&)>(
      {draw_sdpa_with<float>, draw_sdpa_with<float>, draw_sdpa_with<kd::bfloat16>,
       draw_sdpa_with<kd::float16>, draw_sdpa_with<std::int8_t>,
       draw_sdpa_with<std::int8_t>})(draw);
}

}  // namespace differential
