// Builds a problem from named values, which come from a line of a log or a row of a table.
#pragma once

#include <kdispatch/plan/tuning_entry.hpp>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text.hpp"

namespace tuner {

/// Values as text, keyed by the log's name for each field. No value is empty.
using Values = std::map<std::string, std::string, std::less<>>;

/// The log's name for the field that a column's label or a key stands for, or "op". Empty for an
/// unknown label.
std::string field_name(std::string_view label);

/// The op's index among the alternatives of `kd::TunableProblem`, if it can be tuned.
std::optional<std::size_t> tunable_op(std::string_view word);

/// True if kdispatch has an op of this name, tunable or not.
bool is_op(std::string_view word);

/// True if some op has no default for this field.
bool is_required(std::string_view name);

/// True if `make_problem` reads this field for the op.
bool has_field(std::size_t op, std::string_view name);

/// The ops whose required fields are all in `values`.
std::vector<std::size_t> complete_ops(const Values& values);

/// Throws for a missing or malformed value. The result may still be empty or too large.
kd::TunableProblem make_problem(std::size_t op, Values values);

/// The problem as the log prints it.
std::string spelled(const kd::TunableProblem& problem);

}  // namespace tuner
