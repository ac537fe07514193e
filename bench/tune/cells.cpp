#include "cells.hpp"

#include <algorithm>

#include "problem.hpp"
#include "text.hpp"

namespace tuner {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view digits = "0123456789";
constexpr std::size_t max_row_bytes = std::size_t{1} << 16;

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

bool has_three_numbers(std::string_view line, char separator) {
  int numbers = 0;
  bool after_number = false;
  // With blanks as the separator, two numbers must be adjacent. Otherwise the line is a sentence.
  bool is_row = separator != ' ';
  while (!line.empty()) {
    const std::string_view cell = trimmed(take_until(line, separator), " \t\"'");
    if (cell.empty()) continue;
    const bool number = is_number(cell);
    is_row = is_row || (number && after_number);
    after_number = number;
    if (number) ++numbers;
  }
  return is_row && numbers >= 3;
}

/// Removes the next digits from `rest`, and returns the text before them.
std::optional<std::string_view> take_through_digits(std::string_view& rest) {
  const std::size_t start = rest.find_first_of(digits);
  if (start == npos) return {};
  const std::string_view before = rest.substr(0, start);
  rest.remove_prefix(std::min(rest.find_first_not_of(digits, start), rest.size()));
  return before;
}

/// True if three numbers have only signs such as x or * between them. After an op's name, blanks
/// are enough.
bool joins_sizes(std::string_view text) {
  text = trimmed(text);
  const bool after_op = tunable_op(text.substr(0, text.find_first_of(" \t([:"))).has_value();
  int joined = 0;
  while (const auto gap = take_through_digits(text)) {
    const bool joins =
        trimmed(*gap, " \t,;xX*@()[]").empty() && (after_op || !trimmed(*gap).empty());
    // The digits in a name such as "ResNet-50" or "fc1" are not a size.
    const bool starts = gap->empty() || std::string_view(" \t,;|([{=\"").find(gap->back()) != npos;
    if (!joins) joined = 0;
    if ((joined > 0 || starts) && ++joined == 3) return true;
  }
  return false;
}

/// True if three numbers each follow the name of a field, as in m:2 n:64 k:64.
bool names_sizes(std::string_view text) {
  int named = 0;
  while (const auto gap = take_through_digits(text)) {
    const std::string_view words = trimmed(*gap, " \t=:\"'");
    const std::string_view name = words.substr(words.find_last_of(" \t,;|([{\"'") + 1);
    if (!field_name(name).empty() && ++named == 3) return true;
  }
  return false;
}

}  // namespace

bool is_number(std::string_view cell) {
  return !cell.empty() && is_digit(cell.back()) && cell.find_first_not_of("0123456789.,") == npos;
}

std::optional<Cells> take_row(std::string_view& text, char separator, std::string_view* comment) {
  const std::string_view window = text.substr(0, max_row_bytes);
  const std::string ends{separator, '\n', separator == ' ' ? '\t' : '\n'};
  Cells cells;
  for (std::string_view rest = window;; rest.remove_prefix(1)) {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(separator == '\t' ? " " : " \t"), rest.size()));
    std::string_view dropped;
    if (separator == ' ' && rest.starts_with("# ") && !cells.empty())
      dropped = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(dropped.size());
    if (rest.starts_with("=\"")) rest.remove_prefix(1);  // a spreadsheet's way to keep text
    std::optional<std::string> cell = "";
    if (rest.starts_with('"')) cell = take_quoted(rest = rest.substr(1));
    if (!cell) return {};
    const std::string_view tail = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(tail.size());
    const std::size_t mark = tail.find(" #");
    cell->append(tail.substr(0, mark));
    if (comment != nullptr) *comment = mark == npos ? dropped : tail.substr(mark);
    if (separator != ' ' || !cell->empty()) cells.emplace_back(trimmed(*cell, " \t\n'"));
    if (rest.empty() && window.size() < text.size()) return {};
    if (rest.empty() || rest[0] == '\n') {
      text.remove_prefix(window.size() - rest.size() + (rest.empty() ? 0 : 1));
      return cells;
    }
  }
}

bool holds_sizes(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (std::ranges::any_of(separators, [&](char one) { return has_three_numbers(line, one); }))
      return true;
  }
  return false;
}

bool spells_sizes(std::string_view text) {
  return holds_sizes(text) || joins_sizes(text) || names_sizes(text);
}

bool is_title(std::string_view cell) { return !tunable_op(cell) && !is_digit(cell[0]); }

bool row_spells_sizes(const Cells& cells, std::string_view row) {
  const std::string& first = cells.front();
  const bool is_heading = cells.size() > 1 && !first.empty() &&
                          std::ranges::count(cells, "") == std::ssize(cells) - 1 &&
                          is_title(first.substr(0, first.find(' ')));
  return is_heading ? holds_sizes(first) || names_sizes(first) : spells_sizes(row);
}

}  // namespace tuner
