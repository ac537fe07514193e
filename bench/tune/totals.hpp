// Finds the rows of a table that are totals, by their labels and by their sizes.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <kdispatch/tune/fields.hpp>
#include <string>

#include "cells.hpp"
#include "problem.hpp"

namespace tuner {

/// Whether a label is just Total or Sum, perhaps with a remark in brackets. `columns` holds the
/// field of each column.
inline bool is_called_total(const Cells& cells, const Cells& columns) {
  bool after_text = false;
  bool after_size = false;
  bool is_first = true;
  for (std::size_t at = 0; at < cells.size() && !(after_text && after_size); ++at) {
    const std::string_view cell = cells[at];
    if (cell.empty()) continue;
    const std::string_view label = trimmed(cell.substr(0, cell.find_first_of("([")), " *:");
    const std::string word = kd::detail::folded(label);
    if (word == "total" || word == "totals" || word == "subtotal" || word == "grandtotal")
      return true;
    // As in "2,sum", a numbered layer may be called after its op.
    if (word == "sum" && (is_first || label != "sum")) return true;
    is_first = false;
    after_text = after_text || !is_digit(cell[0]);
    after_size = after_size || (at < columns.size() && is_required(columns[at]));
  }
  return false;
}

/// As a layer's name may, too.
inline bool mentions_total(std::string_view cell) {
  const std::string word = kd::detail::folded(cell);
  return word == "sum" || word.find("total") != std::string::npos;
}

class Totals {
 public:
  /// The sizes of a row that a spreadsheet would add up.
  struct Row {
    explicit Row(kd::TunableProblem problem) : op(problem.index()) {
      std::size_t next = 0;
      const auto keep = [&]<class T>(const char* name, const T& size) {
        if constexpr (std::same_as<T, kd::Index>) {
          if (is_required(name)) sizes.at(next++) = static_cast<double>(size);
        }
      };
      std::visit([&](auto& one) { kd::detail::for_each_field(one, keep); }, problem);
    }

    std::size_t op;
    std::array<double, 3> sizes{};
  };

  void add(const Row& row) {
    Above& above = above_.at(row.op);
    add_to(above.sum, row.sizes);
    ++above.count;
    above.section.push_front(row.sizes);
    if (above.section.size() > most_section_rows) above.section.pop_back();
  }

  /// Whether the row is the sum of two or more: of all rows above, or of those just above.
  bool adds_up(const Row& row) const {
    const Above& above = above_.at(row.op);
    if (above.count >= 2 && above.sum == row.sizes) return true;
    Sizes sum{};
    std::size_t count = 0;
    for (; count < above.section.size() && sum[0] < row.sizes[0]; ++count)
      add_to(sum, above.section[count]);
    return count >= 2 && sum == row.sizes;
  }

  void close_section() {
    for (Above& above : above_) above.section.clear();
  }

 private:
  using Sizes = decltype(Row::sizes);
  static constexpr std::size_t most_section_rows = 1024;

  struct Above {
    Sizes sum{};
    kd::Index count = 0;
    /// The latest row is first.
    std::deque<Sizes> section;
  };

  static void add_to(Sizes& sum, const Sizes& sizes) {
    std::ranges::transform(sum, sizes, sum.begin(), std::plus{});
  }

  /// For each op.
  std::array<Above, std::variant_size_v<kd::TunableProblem>> above_;
};

}  // namespace tuner
