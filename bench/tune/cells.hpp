// Splits text into the cells of a row, and detects sizes in text that is not a proper row. The
// readers use the latter to refuse such a line, so that no problem is lost in silence.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tuner {

using Cells = std::vector<std::string>;

/// The separators that a table may use. ' ' stands for any run of blanks.
inline constexpr std::array separators{',', ';', '\t', '|', ':', ' '};

/// Removes one row from `text` and returns its cells. Returns nothing if a quote is left open or
/// the row is longer than 64 KiB. `comment` receives the # comment that is dropped from the row's
/// end.
std::optional<Cells> take_row(std::string_view& text, char separator,
                              std::string_view* comment = nullptr);

/// True for digits, perhaps with points or commas between them.
bool is_number(std::string_view cell);

/// True if some separator splits a line into at least three numbers, the fewest that a problem has.
bool holds_sizes(std::string_view text);

/// True if `holds_sizes`, or if the text has sizes in another notation: 2x64x64, (2, 64, 64) or m:2
/// n:64 k:64.
bool spells_sizes(std::string_view text);

/// True if a cell that is not empty is neither the name of a tunable op nor starts with a digit.
bool is_title(std::string_view cell);

/// `spells_sizes` for a row of a table, whose text is `row`. A spreadsheet's heading, which is a
/// title followed by empty cells, may give a tensor's shape: "Input 3x224x224,,,".
bool row_spells_sizes(const Cells& cells, std::string_view row);

}  // namespace tuner
