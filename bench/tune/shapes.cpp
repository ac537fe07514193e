#include "shapes.hpp"

#include <kdispatch/tune/files.hpp>
#include <kdispatch/tune/limits.hpp>
#include <set>

#include "table.hpp"

namespace tuner {
namespace {

using kd::detail::fail;
using Problems = std::vector<kd::TunableProblem>;
constexpr auto npos = std::string_view::npos;
constexpr std::size_t most_shapes_mib = 256;

/// A line of the form `op name=value ...`.
struct Call {
  std::string_view op;
  std::string_view fields;
};

std::optional<Call> as_call(std::string_view text) {
  text = trimmed(text);
  const std::string_view op = take_until(text, ' ');
  text = trimmed(text);
  if (op.starts_with('#') || text.find('=') >= text.find(' ')) return {};
  return Call{op, text};
}

/// The program's own output may come first on the line.
std::optional<Call> logged_call(std::string_view line) {
  constexpr std::string_view prefix = "kdispatch: ";
  const std::size_t start = line.rfind(prefix);
  if (start == npos) return {};
  return as_call(line.substr(start + prefix.size()));
}

std::optional<Call> listed_call(std::string_view line) {
  const auto call = as_call(line);
  return call && tunable_op(call->op) ? call : std::nullopt;
}

bool any_line(std::string_view text, std::optional<Call> (*find_call)(std::string_view)) {
  while (!text.empty()) {
    if (find_call(take_until(text, '\n'))) return true;
  }
  return false;
}

Values values_of(std::string_view fields) {
  Values values;
  while (!(fields = trimmed(fields)).empty() && fields[0] != '#') {
    const std::string_view field = take_until(fields, ' ');
    std::string_view value = field;
    const std::string name = field_name(take_until(value, '='));
    if (name.empty() || value.empty()) fail(shown(field), " is not a known name=value");
    if (!values.emplace(name, value).second) fail(name, " is given twice");
  }
  return values;
}

Problems read_calls(std::string_view text, bool is_log) {
  Problems problems;
  std::set<std::pair<std::size_t, std::string_view>> seen;
  for (kd::Index number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, '\n');
    const auto call = is_log ? logged_call(line) : as_call(line);
    if (!call) continue;
    at_line(number, [&] {
      const auto op = tunable_op(call->op);
      if (!is_log && !is_op(call->op))
        fail("op is ", shown(call->op), ", expected matmul, sdpa or conv2d");
      if (!op) return;
      const std::size_t plan = call->fields.find('|');
      if (is_log && plan == npos) fail("the log's line is cut short");
      if (!seen.emplace(*op, call->fields.substr(0, plan)).second) return;
      const auto problem = make_problem(*op, values_of(call->fields.substr(0, plan)));
      if (kd::detail::size_of(problem).multiply_adds == 0) return;
      kd::detail::check_tunable(problem);
      problems.push_back(problem);
    });
  }
  return problems;
}

}  // namespace

Problems parse_shapes(std::string bytes) {
  const std::string text = plain_text(std::move(bytes));
  const bool is_log = any_line(text, logged_call);
  const bool has_calls = is_log || any_line(text, listed_call);
  Problems problems;
  std::set<std::string> seen;
  for (const auto& problem : has_calls ? read_calls(text, is_log) : read_table(text)) {
    if (seen.insert(spelled(problem)).second) problems.push_back(problem);
  }
  if (problems.empty()) fail("it holds no matmul, sdpa or conv2d to tune");
  return problems;
}

Problems read_shapes(const std::filesystem::path& path) {
  std::string bytes = kd::detail::read_file(path, most_shapes_mib);
  try {
    Problems problems = parse_shapes(std::move(bytes));
    for (kd::TunableProblem& problem : problems) problem = kd::detail::as_called(problem);
    return problems;
  } catch (const kd::Error& error) {
    fail(path.string(), ": ", error.what());
  }
}

}  // namespace tuner
