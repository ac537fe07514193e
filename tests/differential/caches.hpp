// What writes a KV cache, and what joins the results from two.
#pragma once

#include <cstdint>

#include "differential/sdpa.hpp"

namespace differential {

/// A code is the nearest to the element over the row's scale, which is exact as a float.
struct QuantizedRow {
  explicit QuantizedRow(Values row) : codes(std::move(row)) {
    const bool finite =
        std::all_of(codes.begin(), codes.end(), [](double x) { return std::isfinite(x); });
    scale = finite ? static_cast<float>(largest_magnitude(codes) / 127) : not_a_number;
    for (double& code : codes)
      code = scale > 0
                 ? std::clamp<double>(std::nearbyint(static_cast<float>(code / scale)), -127, 127)
                 : 0;
  }

  Values codes;
  double scale;
};

inline Problem draw_quantize_rows(Draw& draw) {
  const Extents<3> extents{draw.random.between(1, 3), draw.extent(20), draw.extent(140)};
  const auto x = draw.input<float>("x", extents);
  const auto codes = draw.writable<std::int8_t>("codes", extents);
  const auto scales = draw.writable<float, 2>("scales", {extents[0], extents[1]});
  const double amplitude = draw.random.among({0.0, 1e-43, 1.0, 1.0, 3e38});
  const bool has_ties = draw.random.one_in(4);
  for_each_element(x, [&](float& element) {
    element = has_ties
                  ? static_cast<float>(draw.random.among<Index>({254, draw.random.between(-9, 9)}))
                  : static_cast<float>(amplitude * draw.random.real());
  });
  draw.season(x);
  Values expected_codes;
  Values expected_scales;
  for (Index at = 0; at < scales.size(); ++at) {
    const QuantizedRow row(values_of(x.select(0, at / extents[1]).select(0, at % extents[1])));
    expected_codes.insert(expected_codes.end(), row.codes.begin(), row.codes.end());
    expected_scales.push_back(row.scale);
  }
  draw.expect(codes, expected_codes, Values(codes.size()));
  draw.expect(scales, expected_scales, Values(scales.size()));
  return draw.finish("quantize_rows",
                     [=](const auto& on) { kd::quantize_rows(on, x, codes, scales); });
}

/// Expects `from`'s tokens in `to`, and all its other slots as they are.
template <class T>
void expect_appended(Draw& draw, const kd::View<float, 4>& from, const DrawnCache<T>& to,
                     const kd::SdpaOptions& places) {
  const Values old_values = values_of(to.values);
  const Values old_scales = to.scales ? values_of(*to.scales) : Values{};
  for (Index item = 0; item < places.kv_lengths->size(); ++item) {
    const reference::Sequence sequence(places, item, from.extent(2), 0);
    for (Index at = 0; at < from.extent(1) * sequence.queries; ++at) {
      const Index head = at / sequence.queries;
      const Index token = at % sequence.queries;
      const auto [page, slot] = sequence.place_of(sequence.keys + token, to.values);
      const Values row = values_of(
          from.select(0, item % from.extent(0)).select(0, head).select(0, sequence.first + token));
      const auto target = to.values.select(0, page).select(0, head).select(0, slot);
      assign(target, to.scales ? QuantizedRow(row).codes : row);
      if (to.scales) (*to.scales)(page, head, slot) = static_cast<float>(QuantizedRow(row).scale);
    }
  }
  const auto expect_as_it_is = [&](const auto& view, const Values& before) {
    const Values after = values_of(view);
    assign(view, before);
    draw.expect(view, after, Values(after.size()));
  };
  expect_as_it_is(to.values, old_values);
  if (to.scales) expect_as_it_is(*to.scales, old_scales);
}

/// Bochs 2.7 rounds a tie to float16 away from zero. The tests of `convert` cover ties.
inline void avoid_float16_ties(const kd::View<float, 4>& values) {
  for_each_element(values, [](float& x) {
    if (std::fmod(std::abs(x), 2 * half_step<kd::float16>(x)) == half_step<kd::float16>(x))
      x = std::nextafter(x, 0.0F);
  });
}

template <class T>
Problem draw_append_to(Draw& draw) {
  Random& random = draw.random;
  const Index batch = random.between(1, 3);
  const Index heads = random.between(1, 3);
  const Index tokens = draw.extent(40);
  const Index most_past = draw.extent(40);
  kd::SdpaOptions places;
  if (random.one_in(3)) {
    places.q_offsets = draw_offsets(draw, batch, tokens);
  } else if (random.one_in(2)) {
    places.q_lengths = draw_lengths(draw, "q_lengths", batch, tokens);
  }
  places.kv_lengths = draw_lengths(draw, "lengths", batch, most_past);
  Index pages = batch;
  Index slots = most_past + tokens;
  if (random.one_in(2)) {
    slots = random.among({1, 3, 16});
    const Index entries = (most_past + tokens + slots - 1) / slots;
    const auto table = draw.writable<std::int64_t, 2>("page_table", {batch, entries});
    Values order;
    for (pages = 0; pages < table.size(); ++pages)
      order.insert(order.begin() + random.between(0, pages), static_cast<double>(pages));
    assign(table, order);
    places.page_table = table;
  }
  const auto side = [&](const char* name, Index dim) {
    const auto from =
        draw.input<float, 4>(name, {places.q_offsets ? 1 : batch, heads,
                                    places.q_offsets ? (*places.q_offsets)(batch) : tokens, dim});
    draw.season(from);
    if constexpr (std::same_as<T, kd::float16>) avoid_float16_ties(from);
    const DrawnCache<T> to(draw, "cache", {pages, heads, slots, dim}, true, true);
    expect_appended(draw, from, to, places);
    return std::pair{from, to};
  };
  const auto k = side("k", draw.extent(70));
  const auto v = side("v", draw.extent(70));
  const kd::KvCacheOf<T> cache{k.second.values,   v.second.values, *places.kv_lengths,
                               places.page_table, k.second.scales, v.second.scales};
  draw.note("cache", kd::detail::element_type_of<T>);
  return draw.finish("append_to_cache", [=](const auto& on) {
    kd::append_to_cache(on, k.first, v.first, cache, {places.q_lengths, places.q_offsets});
  });
}

inline Problem draw_append(Draw& draw) {
  return draw.random.among<Problem (*)(Draw&)>({draw_append_to<float>, draw_append_to<kd::bfloat16>,
                                                draw_append_to<kd::float16>,
                                                draw_append_to<std::int8_t>})(draw);
}

/// 8 roundings of the larger value, and 4 of the log-sum-exp and 1.
inline Problem draw_merge(Draw& draw) {
  Random& random = draw.random;
  const Extents<3> rows{random.between(1, 2), random.between(1, 3), draw.extent(20)};
  const Extents<4> extents{rows[0], rows[1], rows[2], draw.extent(140)};
  const double middle = random.among({0.0, 1e4, -1e30});
  const auto draw_sums = [&](const char* name) {
    const auto sums = draw.writable<float>(name, rows);
    for_each_element(sums, [&](float& sum) {
      sum =
          static_cast<float>(random.one_in(4) ? -infinity : middle + sum * random.among({3, 200}));
    });
    return sums;
  };
  const auto a = draw.writable<float>("a", extents);
  const auto b = draw.input<float>("b", extents);
  const auto a_sums = draw_sums("a_log_sum_exp");
  const auto b_sums = draw_sums("b_log_sum_exp");
  const auto out = random.one_in(2) ? a : draw.writable<float>("out", extents);
  const auto sums = random.one_in(2) ? b_sums : draw.writable<float>("log_sum_exp", rows);

  Values expected = values_of(a);
  Values expected_sums = values_of(a_sums);
  const Values of_b = values_of(b);
  const Values sums_of_b = values_of(b_sums);
  for (Index row = 0; row < sums.size(); ++row) {
    const Values both{expected_sums[row], sums_of_b[row]};
    const Values shares = reference::softmax(both, 2);
    for (Index at = row * extents[3]; at < (row + 1) * extents[3]; ++at)
      expected[at] = shares[0] * expected[at] + shares[1] * of_b[at];
    expected_sums[row] = reference::log_sum_exp(both);
  }
  draw.expect(out, expected, Values(out.size(), rounding(8, 1)));
  draw.expect(sums, expected_sums,
              Values(sums.size(), rounding(4, 1 + largest_magnitude(expected_sums))));
  return draw.finish("merge_attention", [=](const auto& on) {
    kd::merge_attention(on, a, a_sums, b, b_sums, out, sums);
  });
}

}  // namespace differential
