// Reads a table of shapes as people and spreadsheets save it. It finds the header row and the
// separator, and then reads each row, passes over it with a note, or refuses it by its line.
#include "table.hpp"

#include <algorithm>
#include <array>
#include <kdispatch/tune/limits.hpp>
#include <unordered_set>
#include <utility>

#include "cells.hpp"
#include "shifts.hpp"
#include "summaries.hpp"

namespace tuner {
namespace {

using kd::detail::fail;
constexpr auto npos = std::string_view::npos;
constexpr kd::Index max_lines_before_header = 1000;
constexpr std::size_t max_remembered_rows = 4096;

bool is_header(const Cells& cells) {
  Values names;
  for (const std::string& cell : cells) names[field_name(cell)];
  return !complete_ops(names).empty();
}

bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }

/// True if the line starts with # or //, perhaps inside a spreadsheet's quotes. A row that starts
/// with an error value, such as #N/A, #REF! or ####, is not a comment.
bool is_comment(std::string_view line) {
  line = trimmed(line);
  const std::size_t closing = line.starts_with('"') ? line.find('"', 1) : npos;
  if (closing != npos && has_digit(line.substr(closing))) return false;
  line = trimmed(line, " \t\"");
  if (!line.starts_with('#')) return line.starts_with("//");
  const std::string_view word = line.substr(0, line.find_first_of(" \t,;|\""));
  const bool is_error = word == "#N/A" || word.ends_with('!') || word.ends_with('?') ||
                        (word.starts_with("####") && word.find_first_not_of('#') == npos);
  return !(is_error && has_digit(line));
}

/// True for a row of empty cells, or a rule drawn across the table.
bool is_blank(std::string_view line) { return trimmed(line, " \t,;|+-=:`").empty(); }

/// True for a label such as "k (x1024)" or "M (thousands)".
bool has_multiplier(std::string_view label) {
  const std::string remark =
      kd::detail::folded(label.substr(std::min(label.find_first_of("(["), label.size())));
  const bool is_factor =
      remark.size() > 2 && (remark[1] == 'x' || remark[1] == '*') && is_digit(remark[2]);
  return is_factor || std::ranges::any_of(std::array{"thousand", "million", "000s"},
                                          [&](auto word) { return remark.find(word) != npos; });
}

/// True if `text` starts with a row of blank-separated cells. A faulty row counts too, so that it
/// is refused by its line later.
bool starts_with_row(std::string_view text, std::size_t columns) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n-="), text.size()));
  const std::string_view start = text;
  const auto cells = take_row(text, ' ');
  return !cells || holds_sizes(start.substr(0, start.size() - text.size())) ||
         (cells->size() >= columns && !is_header(*cells));
}

class TableReader {
 public:
  TableReader(std::string_view text, Findings& found) : rest_(text), found_(found) {}

  void read() {
    // numpy.savetxt writes its header as a comment.
    kd::Index header_line = find_header();
    if (header_line == 0) {
      header_is_comment_ = true;
      header_line = find_header();
    }
    if (header_line == 0) {
      fail("found no line of a KDISPATCH_VERBOSE log, and no header row in the first ",
           max_lines_before_header,
           " lines that names the columns m, n, k (matmul), or heads, queries, head_dim (sdpa), or "
           "in_channels, out_channels, image, filter (conv2d)");
    }
    while (!rest_.empty()) {
      std::string_view after = rest_;
      at_line(line_, [&] {
        if (line_ >= header_line) return read_row(after);
        const std::string_view line = take_until(after, '\n');
        if (is_comment(line)) return found_.pass_over(line_, "a comment", line);
        if (fits_header(line)) fail("the row has sizes, but the header is on line ", header_line);
        if (!is_blank(line)) found_.pass_over(line_, "a row above the header", line);
      });
      line_ += std::ranges::count(rest_.substr(0, rest_.size() - after.size()), '\n');
      rest_ = after;
    }
  }

 private:
  /// Returns the header's line, or 0, and sets the separator. A `sep=` line is therefore just a
  /// title.
  kd::Index find_header() {
    std::string_view rest = rest_;
    for (kd::Index line = 1; !rest.empty() && line <= max_lines_before_header; ++line) {
      const std::string_view start = rest;
      if (header_is_comment_ != is_comment(take_until(rest, '\n'))) continue;
      for (const char separator : separators) {
        separator_ = separator;
        std::string_view text = start;
        if (const auto header = take_header(text, header_is_comment_)) {
          for (const std::string& label : *header) columns_.push_back(field_name(label));
          return line;
        }
      }
    }
    return 0;
  }

  /// True if the line has a problem's sizes under the header's columns, which a title with numbers
  /// seldom has.
  bool fits_header(std::string_view line) const {
    const Cells cells = take_row(line, separator_).value_or(Cells{});
    Values sizes;
    for (std::size_t at = 0; at < cells.size(); ++at) {
      if (cells[at].empty()) continue;
      if (at >= columns_.size()) return false;
      if (is_number(cells[at].substr(0, cells[at].find('x')))) sizes[columns_[at]] = cells[at];
    }
    return !complete_ops(sizes).empty();
  }

  std::optional<Cells> take_header(std::string_view& text, bool commented) const {
    std::string_view after = text.substr(commented ? text.find_first_of("#/") + 1 : 0);
    auto cells = take_row(after, separator_);
    if (!cells || !is_header(*cells)) return {};
    // With blanks as the separator, a title such as "Shapes as m n k" looks like a header.
    if (separator_ == ' ' && !starts_with_row(after, cells->size())) return {};
    text = after;
    return cells;
  }

  void set_columns(const Cells& labels) {
    if (labels == labels_) return;
    labels_ = labels;
    has_rows_ = false;
    columns_.clear();
    remembered_.clear();
    shifts_.set_columns(labels);
    for (const std::string& label : labels) {
      const std::string name = field_name(label);
      if (!name.empty() && std::ranges::count(columns_, name) > 0)
        fail("two columns are named ", name, "; rename one");
      if (!name.empty() && has_multiplier(label))
        fail("the column ", shown(label), " has a multiplier; write its sizes in full");
      if (name.empty() && !label.empty()) found_.pass_over(line_, "an unknown column", label);
      columns_.push_back(name);
    }
  }

  /// Removes a row from `text`.
  void read_row(std::string_view& text) {
    const std::string_view start = text;
    const std::string_view line = take_until(text, '\n');
    if (is_blank(line) || remembered_.contains(line)) return;
    if (is_comment(line)) {
      std::string_view after = start;
      // The comment must be a whole row by itself. Otherwise an open quote would make each comment
      // scan all those after it.
      std::string_view own = line.substr(line.find_first_of("#/") + 1);
      const bool may_be_header = header_is_comment_ && take_row(own, separator_);
      const auto header = may_be_header ? take_header(after, true) : std::nullopt;
      if (!header || (separator_ == ' ' && has_rows_ && header->size() != columns_.size()))
        return found_.pass_over(line_, "a comment", line);
      text = after;
      return set_columns(*header);
    }
    text = start;
    std::string_view comment;
    const auto cells = take_row(text, separator_, &comment);
    if (!cells) fail("a quote is never closed, or the row is longer than 64 KiB");
    for (const std::string& cell : *cells) {
      // Two stray quotes make one cell of the rows between them.
      if (cell.find('\n') != npos && holds_sizes(cell))
        fail("a quoted cell runs over a row with sizes; close the quote on its line");
    }
    const std::string_view row = trimmed(start.substr(0, start.size() - text.size()), "\n");
    if (!comment.empty()) found_.pass_over(line_, "a comment", comment);
    if (is_header(*cells)) {
      if (spells_sizes(row)) fail("the row has both the names of columns and sizes");
      return set_columns(*cells);
    }
    read_cells(*cells, row);
  }

  void read_cells(const Cells& cells, std::string_view row) {
    const auto filled = std::ssize(cells) - std::ranges::count(cells, "");
    if (filled == 0) return;
    Values values;
    for (std::size_t at = 0; at < std::min(cells.size(), columns_.size()); ++at) {
      if (!cells[at].empty() && !columns_[at].empty()) values[columns_[at]] = cells[at];
    }
    if (values.empty() || (filled == 1 && is_title(values.begin()->second)) || is_units(values)) {
      if (row_spells_sizes(cells, row)) {
        fail("the row has sizes, but not in the header's columns, which ",
             separator_ == '\t' ? "a tab" : shown({&separator_, 1}), " separates");
      }
      return found_.pass_over(line_, "a row without sizes", row);
    }
    has_rows_ = true;
    if (const auto kind = summary_in_row(cells, columns_))
      return found_.pass_over(line_, *kind, row);
    check_alignment(cells);
    const auto op = op_of(values);
    if (!op) return found_.pass_over(line_, "an op that is not tuned", row);
    shifts_.check(cells);
    const kd::TunableProblem problem = make_problem(*op, values);
    kd::detail::check_tunable(problem);
    found_.add(problem);
    found_.pass_over_unused(line_, *op, values);
    if (remembered_.size() < max_remembered_rows) remembered_.insert(row);
  }

  bool is_units(const Values& values) const {
    return !has_rows_ && !values.contains("op") &&
           std::ranges::none_of(values, [](const auto& value) { return has_digit(value.second); });
  }

  void check_alignment(const Cells& cells) {
    bool aligned = separator_ != ' ' || cells.size() == columns_.size();
    for (std::size_t at = 0; at < cells.size(); ++at) {
      const std::string& cell = cells[at];
      if (cell.empty()) continue;
      if (at >= columns_.size()) {
        aligned = false;
      } else if (labels_[at].empty()) {
        labels_[at] = "column " + std::to_string(at + 1);
        found_.pass_over(line_, "a column without a name", labels_[at]);
      } else if (!columns_[at].empty() && separator_ == ',' && at > 0 && cell.size() == 3 &&
                 cell[0] == '0' && is_digit(cell[1])) {
        fail(columns_[at], " is ", shown(cell), "; put quotes around a number with a comma");
      }
    }
    if (!aligned) {
      fail("the row has ", cells.size(), " cells, but the header has ", columns_.size(),
           "; put quotes around a cell that holds '", separator_, '\'');
    }
  }

  std::optional<std::size_t> op_of(const Values& values) const {
    if (const auto word = values.find("op"); word != values.end()) {
      if (!is_op(word->second))
        fail("op is ", shown(word->second), ", expected matmul, sdpa or conv2d");
      return tunable_op(word->second);
    }
    std::vector<std::size_t> ops = complete_ops(values);
    if (ops.empty()) {
      Values names;
      for (const std::string& name : columns_) names[name];
      ops = complete_ops(names);
    }
    if (ops.size() > 1) fail("the sizes do not tell which op is meant; name it in a column op");
    return ops.front();
  }

  std::string_view rest_;
  Findings& found_;
  kd::Index line_ = 1;
  char separator_ = ',';
  bool header_is_comment_ = false;
  bool has_rows_ = false;
  Cells labels_;
  /// The field of each column, or an empty string for an unknown column.
  Cells columns_;
  Shifts shifts_;
  /// The rows already read. A long table repeats a few rows many times.
  std::unordered_set<std::string_view> remembered_;
};

}  // namespace

void read_table(std::string_view text, Findings& found) { TableReader(text, found).read(); }

}  // namespace tuner
