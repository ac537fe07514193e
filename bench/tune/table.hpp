#pragma once

#include <string_view>
#include <vector>

#include "problem.hpp"

namespace tuner {

/// The problems of a table with named columns, in `plain_text`.
std::vector<kd::TunableProblem> read_table(std::string_view text);

}  // namespace tuner
