// Reads SHAPES: a KDISPATCH_VERBOSE log, a list of problems as the log spells them, or a table.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "problem.hpp"

namespace tuner {

/// A message for each row or column that was passed over.
using Notes = std::vector<std::string>;

/// At least one problem, each once, in the order of the file. Throws `kd::Error` otherwise.
std::vector<kd::TunableProblem> parse_shapes(std::string bytes, Notes* passed_over = nullptr);
std::vector<kd::TunableProblem> read_shapes(const std::filesystem::path& path,
                                            Notes* passed_over = nullptr);

}  // namespace tuner
