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
/// `comment` gets the one that is left out at the row's end.
std::optional<Cells> take_row(std::string_view& text, char separator,
                              std::string_view* comment = nullptr);

/// Digits, perhaps with marks between them.
bool is_number(std::string_view cell);

/// Whether some separator cuts three numbers, the fewest that a problem has, out of one line.
bool holds_sizes(std::string_view text);

/// `holds_sizes`, or sizes in another notation: 2x64x64, (2, 64, 64) or m:2 n:64 k:64.
bool spells_sizes(std::string_view text);

/// True if a cell that is not empty is neither the name of a tunable op nor starts with a digit.
bool is_title(std::string_view cell);

/// `spells_sizes` for a row of a table, whose text is `row`. A spreadsheet's heading, which is a
/// title followed by empty cells, may give a tensor's shape: "Input 3x224x224,,,".
bool row_spells_sizes(const Cells& cells, std::string_view row);

}  // namespace tuner
