// top_k, which is exact.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "differential/draw.hpp"

namespace differential {

/// The indices of a row, from that of the largest score on. NaN is above everything.
inline std::vector<Index> ranking(const Values& row) {
  std::vector<Index> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) {
    return !std::isnan(row[b]) && (std::isnan(row[a]) || row[a] > row[b]);
  });
  return order;
}

/// Of the operand `scores`, whatever it holds, with outputs in any layout.
template <class T>
Problem top_k_of(Draw& draw, const kd::View<T, 3>& scores, Index k) {
  const auto [batch, rows, cols] = scores.extents();
  const auto values = draw.writable<T, 3>("values", {batch, rows, k});
  const auto indices = draw.writable<std::int64_t, 3>("indices", values.extents());
  fill(indices, -1);
  const Values all = values_of(scores);
  Values largest;
  Values places;
  for (auto first = all.begin(); first != all.end(); first += cols) {
    const std::vector<Index> order = ranking({first, first + cols});
    for (Index place = 0; place < k; ++place) {
      largest.push_back(first[order[place]]);
      places.push_back(static_cast<double>(order[place]));
    }
  }
  draw.expect(values, largest, Values(largest.size()));
  draw.expect(indices, places, Values(places.size()));
  return draw.finish(text("top_k f", 8 * sizeof(T)),
                     [=](const auto& on) { kd::top_k(on, scores, values, indices); });
}

template <class T>
Problem draw_top_k(Draw& draw) {
  Random& random = draw.random;
  const Index cols = draw.extent(random.one_in(8) ? 3000 : 300);
  const auto scores = draw.input<T, 3>("scores", {random.between(1, 3), draw.extent(8), cols});
  if (random.one_in(3)) {  // many ties
    for_each_element(scores, [&](T& score) { score = static_cast<T>(random.between(-9, 9)); });
  }
  draw.season(scores);
  return top_k_of(draw, scores, random.one_in(8) ? cols : std::min(draw.extent(70), cols));
}

}  // namespace differential
