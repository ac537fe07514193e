// Makes a problem of named values, from a line of a log or a row of a table.
#pragma once

#include <kdispatch/plan/tuning_entry.hpp>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text.hpp"

namespace tuner {

/// By the log's names. None is empty.
using Values = std::map<std::string, std::string, std::less<>>;

/// The log's name for a column or a key, or "op"; empty if it is none of ours.
std::string field_name(std::string_view label);

/// The op's place in `kd::TunableProblem`.
std::optional<std::size_t> tunable_op(std::string_view word);

/// Whether kdispatch has an op of this name, tunable or not.
bool is_op(std::string_view word);

/// Whether some op has no default for this field.
bool is_required(std::string_view name);

/// Whether `make_problem` reads this name for the op.
bool has_field(std::size_t op, std::string_view name);

/// The ops of which `values` has every size that has no default.
std::vector<std::size_t> complete_ops(const Values& values);

/// The problem is well formed, but may be empty or too large.
kd::TunableProblem make_problem(std::size_t op, Values values);

/// As the log spells it.
std::string spelled(const kd::TunableProblem& problem);

}  // namespace tuner
