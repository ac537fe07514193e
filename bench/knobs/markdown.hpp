// The report, written to standard output as it is measured.
#pragma once

#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

using Cells = std::vector<std::string>;

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

inline std::string decimals(double value, int places = 2) {
  return text(std::fixed, std::setprecision(places), value);
}

inline void print_row(const Cells& cells) {
  for (const std::string& cell : cells) std::cout << "| " << cell << ' ';
  std::cout << "|\n" << std::flush;
}

// `columns` are followed by one for each of `steps`.
template <class Steps = Cells>
void start_table(std::string_view title, std::string_view legend, Cells columns,
                 const Steps& steps = {}) {
  for (const auto& step : steps) columns.push_back(text(step));
  std::cout << "\n## " << title << "\n\n" << legend << "\n\n";
  print_row(columns);
  print_row(Cells(columns.size(), "---"));
}

}  // namespace bench
