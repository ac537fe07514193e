#include "cells.hpp"

#include <algorithm>

#include "text.hpp"

namespace tuner {
namespace {

constexpr auto npos = std::string_view::npos;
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

int count_numbers(std::string_view line, char separator) {
  int numbers = 0;
  while (!line.empty()) {
    const std::string_view cell = trimmed(take_until(line, separator), " \t\"'");
    if (!cell.empty() && is_digit(cell.back()) && cell.find_first_not_of("0123456789.,") == npos)
      ++numbers;
  }
  return numbers;
}

}  // namespace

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

bool holds_sizes(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (std::ranges::any_of(separators, [&](char one) { return count_numbers(line, one) >= 3; }))
      return true;
  }
  return false;
}

}  // namespace tuner
