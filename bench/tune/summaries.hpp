// Recognises the rows that a spreadsheet adds to summarise a table. Only a row's label decides.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cells.hpp"
#include "problem.hpp"

namespace tuner {

/// What a label calls its row, such as "an average". The word may stand alone ("Total"), last
/// ("Encoder Total") or before "of" ("Sum of all"), and a remark in brackets may follow. So
/// "total_proj" and "Max pool" are names of layers.
inline std::optional<std::string> summary_in_label(std::string_view label, bool is_first_cell) {
  static const Values kinds{
      {"total", "a total"},      {"totals", "a total"},  {"subtotal", "a total"},
      {"grandtotal", "a total"}, {"sum", "a total"},     {"average", "an average"},
      {"avg", "an average"},     {"mean", "an average"}, {"maximum", "a maximum"},
      {"max", "a maximum"},      {"count", "a count"}};
  label = trimmed(label.substr(0, label.find_first_of("([")), " *:.");
  const std::string_view before_of = label.substr(0, label.find(" of "));
  const std::string_view word = before_of.substr(before_of.rfind(' ') + 1);
  // A layer may be named after its op, as in "2,sum" or "residual sum".
  const bool is_op_name = word == "sum" || word == "mean" || word == "avg" || word == "max";
  if (is_op_name && !(is_first_cell && word == before_of)) return {};
  const auto kind = kinds.find(kd::detail::folded(word));
  if (kind == kinds.end()) return {};
  return kind->second;
}

/// The same for a row. `columns` holds the field of each column. Text that follows both a name and
/// a size is a note, not a label.
inline std::optional<std::string> summary_in_row(const Cells& cells, const Cells& columns) {
  bool after_text = false;
  bool after_size = false;
  bool is_first = true;
  for (std::size_t at = 0; at < cells.size() && !(after_text && after_size); ++at) {
    if (cells[at].empty()) continue;
    if (auto kind = summary_in_label(cells[at], is_first)) return kind;
    is_first = false;
    after_text = after_text || !is_digit(cells[at][0]);
    after_size = after_size || (at < columns.size() && is_required(columns[at]));
  }
  return {};
}

}  // namespace tuner
