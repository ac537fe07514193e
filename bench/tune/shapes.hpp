// Reads the command's SHAPES file, which is a KDISPATCH_VERBOSE log, a list of problems as the log
// prints them, or a table. docs/tuning-files.md gives the rules.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "problem.hpp"

namespace tuner {

/// A message for each row or column that was passed over.
using Notes = std::vector<std::string>;

/// These return each problem once, in the order of the file. They throw `kd::Error` for a bad file,
/// or one without problems.
std::vector<kd::TunableProblem> parse_shapes(std::string bytes, Notes* passed_over = nullptr);
std::vector<kd::TunableProblem> read_shapes(const std::filesystem::path& path,
                                            Notes* passed_over = nullptr);

}  // namespace tuner
