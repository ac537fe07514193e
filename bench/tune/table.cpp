#include "table.hpp"

#include <algorithm>
#include <kdispatch/tune/limits.hpp>
#include <utility>

namespace tuner {
namespace {

using kd::detail::fail;
using kd::detail::folded;
using Cells = std::vector<std::string>;
constexpr auto npos = std::string_view::npos;
constexpr kd::Index most_lines_before_header = 1000;
constexpr std::size_t most_row_bytes = std::size_t{1} << 16;

/// Removes a quoted cell's text from `rest`, which starts after the opening quote.
std::optional<std::string> take_quoted(std::string_view& rest) {
  std::string cell;
  for (;;) {
    if (rest.find('"') == npos) return {};
    cell += take_until(rest, '"');
    if (!rest.starts_with('"')) return cell;
    cell += '"';
    rest.remove_prefix(1);
  }
}

/// Removes one row from `text`, unless a quote is left open or the row is too long.
/// The separator ' ' stands for any run of blanks.
std::optional<Cells> take_row(std::string_view& text, char separator) {
  const std::string_view window = text.substr(0, most_row_bytes);
  const std::string ends{separator, '\n', separator == ' ' ? '\t' : '\n'};
  Cells cells;
  for (std::string_view rest = window;; rest.remove_prefix(1)) {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(separator == '\t' ? " " : " \t"), rest.size()));
    if (separator == ' ' && rest.starts_with("# ") && !cells.empty())
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    if (rest.starts_with("=\"")) rest.remove_prefix(1);  // a spreadsheet's way to keep text
    std::optional<std::string> cell = "";
    if (rest.starts_with('"')) cell = take_quoted(rest = rest.substr(1));
    if (!cell) return {};
    const std::string_view tail = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(tail.size());
    cell->append(tail.substr(0, tail.find(" #")));
    if (separator != ' ' || !cell->empty()) cells.emplace_back(trimmed(*cell, " \t\n'"));
    if (rest.empty() && window.size() < text.size()) return {};
    if (rest.empty() || rest[0] == '\n') {
      text.remove_prefix(window.size() - rest.size() + (rest.empty() ? 0 : 1));
      return cells;
    }
  }
}

/// The field of each column, if the cells are a header.
std::optional<Cells> as_header(Cells cells) {
  Values names;
  for (std::string& cell : cells) names[cell = field_name(cell)];
  if (complete_ops(names).empty()) return {};
  return cells;
}

/// Not a spreadsheet's #N/A, #REF! or ####.
bool is_comment(std::string_view line) {
  line = trimmed(line, " \t\"");
  const std::string_view word = line.substr(0, line.find_first_of(" \t,;|\""));
  const bool has_digits = std::ranges::any_of(line, is_digit);
  const bool is_error = word == "#N/A" || word.ends_with('!') || word.ends_with('?') ||
                        (word.starts_with("####") && word.find_first_not_of('#') == npos);
  return line.starts_with("//") || (line.starts_with('#') && !(is_error && has_digits));
}

/// A title between the rows, as opposed to a row with the wrong separator or a lone size.
bool is_title(const Cells& cells) {
  if (std::ranges::count(cells, "") + 1 != std::ssize(cells)) return false;
  const std::string& text = *std::ranges::max_element(cells);
  const std::size_t digit = text.find_first_of("0123456789");
  return !tunable_op(text) && digit != 0 && (digit == npos || text.find_first_of(",;\t|") == npos);
}

bool is_total(std::string_view label) {
  const std::string word = folded(trimmed(label, "*:"));
  return word == "total" || word == "totals" || word == "grandtotal" || word == "sum";
}

class TableReader {
 public:
  explicit TableReader(std::string_view text) : text_(text) {}

  std::vector<kd::TunableProblem> read() {
    // numpy.savetxt writes its header as a comment.
    if (!find_header(false) && !find_header(true)) {
      fail("found no line of a KDISPATCH_VERBOSE log, and no header row in the first ",
           most_lines_before_header,
           " lines that names the columns m, n, k (matmul), or heads, queries, head_dim (sdpa), or "
           "in_channels, out_channels, image, filter (conv2d)");
    }
    while (!rest_.empty()) at_line(line_, [&] { read_row(); });
    return problems_;
  }

 private:
  /// Finds the separator too, so a `sep=` line is just a title.
  bool find_header(bool commented) {
    rest_ = text_;
    for (line_ = 1; !rest_.empty() && line_ <= most_lines_before_header; ++line_) {
      std::string_view start = rest_;
      const std::string_view line = trimmed(take_until(rest_, '\n'));
      if (commented != is_comment(line)) continue;
      if (commented) start.remove_prefix(start.find_first_of("#/") + 1);
      for (const char separator : {',', ';', '\t', '|', ':', ' '}) {
        std::string_view after = start;
        const auto cells = take_row(after, separator);
        const auto header = cells ? as_header(*cells) : std::nullopt;
        // Between blanks, a title such as "Shapes as m n k" looks like a header.
        if (!header || (separator == ' ' && !has_row_of(after, header->size()))) continue;
        separator_ = separator;
        at_line(line_, [&] { set_columns(*header); });
        rest_ = start;
        advance_to(after);
        return true;
      }
    }
    return false;
  }

  static bool has_row_of(std::string_view text, std::size_t columns) {
    text = trimmed(text, " \t\n-=");
    const auto cells = take_row(text, ' ');
    return cells && cells->size() >= columns && !as_header(*cells);
  }

  void set_columns(const Cells& columns) {
    for (const std::string& name : columns) {
      if (!name.empty() && std::ranges::count(columns, name) > 1)
        fail("two columns are named ", name, "; rename one");
    }
    columns_ = columns;
  }

  void advance_to(std::string_view after) {
    line_ += std::ranges::count(rest_.substr(0, rest_.size() - after.size()), '\n');
    rest_ = after;
  }

  void read_row() {
    std::string_view after = rest_;
    const std::string_view line = take_until(after, '\n');
    const bool is_rule = trimmed(line, " \t|+-=:`").empty();
    if (is_rule || is_comment(line)) return advance_to(after);
    after = rest_;
    const auto cells = take_row(after, separator_);
    if (!cells) fail("a quote is never closed, or the row is longer than 64 KiB");
    advance_to(after);
    if (const auto header = as_header(*cells)) return set_columns(*header);
    if (cells->empty() || is_title(*cells) || is_total(cells->front())) return;
    const Values values = values_of(*cells);
    if (values.empty()) return;
    const bool may_be_units = std::exchange(at_first_row_, false) && !values.contains("op");
    if (may_be_units && std::ranges::none_of(line, is_digit)) return;
    add_problem(values);
  }

  Values values_of(const Cells& cells) const {
    Values values;
    bool aligned = separator_ != ' ' || cells.size() == columns_.size();
    for (std::size_t at = 0; at < cells.size(); ++at) {
      const std::string& cell = cells[at];
      if (cell.empty()) continue;
      if (at >= columns_.size()) {
        aligned = false;
      } else if (!columns_[at].empty()) {
        values[columns_[at]] = cell;
        if (separator_ == ',' && at > 0 && cell.size() == 3 && cell[0] == '0' && is_digit(cell[1]))
          fail(columns_[at], " is ", shown(cell), "; put quotes around a number with a comma");
      }
    }
    if (!aligned) {
      fail("the row has ", cells.size(), " cells, but the header has ", columns_.size(),
           "; put quotes around a cell that holds '", separator_, '\'');
    }
    return values;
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

  void add_problem(const Values& values) {
    if (const auto op = op_of(values)) {
      problems_.push_back(make_problem(*op, values));
      kd::detail::check_tunable(problems_.back());
    }
  }

  std::string_view text_;
  std::string_view rest_;
  kd::Index line_ = 1;
  char separator_ = ',';
  bool at_first_row_ = true;
  Cells columns_;
  std::vector<kd::TunableProblem> problems_;
};

}  // namespace

std::vector<kd::TunableProblem> read_table(std::string_view text) {
  return TableReader(text).read();
}

}  // namespace tuner
