#pragma once

#include <array>
#include <deque>

#include "knobs/product.hpp"
#include "pairs/pair.hpp"

namespace bench {

inline constexpr auto few_rows =
    std::to_array<Index>({1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 13, 16, 20, 24, 32, 39, 40, 48, 64});

// The seconds for each of `few_rows`, with the weights in memory.
inline std::vector<double> times_by_rows(Index n, Index k, kd::Layout layout) {
  const Index copies = copies_beyond_caches(n * k * Index{sizeof(float)});
  std::deque<Product> products;
  while (std::ssize(products) < copies)
    products.emplace_back(kd::MatmulProblem{.m = few_rows.back(), .n = n, .k = k, .b = layout});
  Index turn = 0;
  std::vector<Variant> variants;
  variants.reserve(few_rows.size());
  for (const Index m : few_rows)
    variants.emplace_back(1, [&, m] { products[turn++ % copies].multiply_rows(serial, m); });
  return race(variants, {.rounds = 5, .seconds = 0.5});
}

inline void report_few_rows() {
  using enum kd::Layout;
  start_pairs("Few rows against weights in memory, at the worst m");
  for (const auto& shape : {std::pair<Index, Index>{3072, 768}, {768, 3072}, {4096, 4096}}) {
    const Index n = shape.first, k = shape.second;
    const std::vector<double> packed = times_by_rows(n, k, Packed);
    for (const kd::Layout layout : {RowMajor, ColumnMajor, Packed}) {
      const std::vector<double> times = layout == Packed ? packed : times_by_rows(n, k, layout);
      const auto print_worst = [&](const char* against, double limit, const auto& ratio_at) {
        std::size_t worst = 0;
        for (std::size_t i = 1; i + 1 < times.size(); ++i)
          worst = ratio_at(i) > ratio_at(worst) ? i : worst;
        const kd::MatmulProblem problem{.m = few_rows[worst], .n = n, .k = k, .b = layout};
        print_pair(text(name_of(problem), ' ', layouts_of(problem)), against, times[worst],
                   ratio_at(worst), limit);
      };
      print_worst("any larger m", 1.1, [&](std::size_t i) {
        return times[i] / *std::min_element(&times[i + 1], times.data() + times.size());
      });
      if (layout != ColumnMajor) continue;
      print_worst("packed", 1.3, [&](std::size_t i) {
        return few_rows[i] >= 16 && few_rows[i] <= 39 ? times[i] / packed[i] : 0;
      });
    }
  }
}

inline void report_few_columns() {
  start_pairs("Few columns");
  for (const auto& [m, k] : {std::pair<Index, Index>{256, 256}, {2048, 1024}}) {
    for (const Index n : {1, 2, 4, 7, 12, 15}) {
      const kd::MatmulProblem problem{.m = m, .n = n, .k = k, .b = kd::Layout::Packed};
      const Product packed(problem), raw({.m = m, .n = n, .k = k});
      race_pair(
          name_of(problem) + " packed", "raw", 1.1, [&] { packed.multiply(serial); },
          [&] { raw.multiply(serial); });
    }
  }
}

}  // namespace bench
