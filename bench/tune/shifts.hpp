// Detects a row whose cells have shifted left. A short row usually just omits its last cells. But
// if it has lost its label instead, every size would be read from the wrong column.
#pragma once

#include <algorithm>
#include <array>
#include <kdispatch/tune/fields.hpp>
#include <string>
#include <vector>

#include "cells.hpp"
#include "problem.hpp"

namespace tuner {

class Shifts {
 public:
  void set_columns(const Cells& labels) {
    others_.clear();
    std::size_t before_last_field = 0;
    for (std::size_t at = 0; at < labels.size(); ++at) {
      if (!labels[at].empty()) width_ = at + 1;
      if (field_name(labels[at]).empty()) {
        others_.push_back({at, labels[at], is_index(labels[at])});
      } else {
        before_last_field = others_.size();
      }
    }
    others_.resize(before_last_field);
  }

  /// Throws if a short row has a number where a label belongs.
  void check(const Cells& cells) {
    for (Column& column : others_) {
      if (column.at >= cells.size() || cells[column.at].empty()) continue;
      const bool number = is_number(cells[column.at]);
      if (cells.size() >= width_ || !number) {
        column.holds_numbers = number;
      } else if (!column.holds_numbers) {
        kd::detail::fail("the row has ", cells.size(), " of ", width_,
                         " cells, and a number under ", shown(column.label),
                         "; write every cell, even an empty one");
      }
    }
  }

 private:
  struct Column {
    std::size_t at = 0;
    std::string label;
    /// True if numbers are expected here: judged by the column's name at first, then by the rows
    /// above.
    bool holds_numbers = false;
  };

  static bool is_index(std::string_view label) {
    constexpr std::array<std::string_view, 6> names{"", "id", "idx", "index", "no", "nr"};
    return std::ranges::count(names, kd::detail::folded(trimmed(label, "#.*"))) > 0;
  }

  std::size_t width_ = 0;
  /// The unknown columns that have a known column to their right.
  std::vector<Column> others_;
};

}  // namespace tuner
