#pragma once

#include <string_view>

#include "findings.hpp"

namespace tuner {

/// Reads a table with named columns. `text` must have been through `plain_text`.
void read_table(std::string_view text, Findings& found);

}  // namespace tuner
