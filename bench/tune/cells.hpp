// Splits text into the cells of a row.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tuner {

using Cells = std::vector<std::string>;

/// ' ' stands for any run of blanks.
inline constexpr std::array separators{',', ';', '\t', '|', ':', ' '};

/// Removes one row from `text`, unless a quote is left open or the row is longer than 64 KiB.
std::optional<Cells> take_row(std::string_view& text, char separator);

/// Whether some separator cuts three numbers, the fewest that a problem has, out of one line.
bool holds_sizes(std::string_view text);

}  // namespace tuner
