#include "shapes.hpp"

#include <kdispatch/tune/files.hpp>
#include <kdispatch/tune/limits.hpp>
#include <unordered_set>

#include "cells.hpp"
#include "table.hpp"

namespace tuner {
namespace {

using kd::detail::fail;
using Problems = std::vector<kd::TunableProblem>;
constexpr auto npos = std::string_view::npos;
constexpr std::size_t max_shapes_mib = 256;
constexpr std::size_t max_remembered_calls = 4096;
constexpr std::string_view log_prefix = "kdispatch: ";
/// A log is mostly other output, so few of its lines get a note of their own.
constexpr kd::Index max_named_in_log = 10;
constexpr kd::Index max_named_in_list = 10000;

/// A line of the form `op name=value ...`.
struct Call {
  std::string_view op;
  std::string_view fields;
};

/// Removes the blanks and the word at the start of `rest`.
std::string_view take_word(std::string_view& rest, std::string_view ends = " \t") {
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  const std::string_view word = rest.substr(0, rest.find_first_of(ends));
  rest.remove_prefix(word.size());
  return word;
}

std::optional<Call> as_call(std::string_view text) {
  const std::string_view op = take_word(text);
  text = trimmed(text);
  if (op.starts_with('#') || op.starts_with("//")) return {};
  // A title may contain an '=' too. So if the first '=' follows a blank, the line needs a known op
  // and three of them.
  if (text.find('=') >= text.find_first_of(" \t") &&
      (std::ranges::count(text, '=') < 3 || !is_op(op)))
    return {};
  return Call{op, text};
}

/// Removes the next logged call from `line`. The program's own output may come before it.
std::optional<Call> take_logged_call(std::string_view& line) {
  for (std::size_t at = line.find(log_prefix); at != npos; at = line.find(log_prefix)) {
    line.remove_prefix(at + log_prefix.size());
    if (const auto call = as_call(line.substr(0, line.find(log_prefix)))) return call;
  }
  return {};
}

template <class Test>
bool any_line(std::string_view text, const Test& test) {
  if (text.find('=') == npos) return false;
  while (!text.empty()) {
    if (test(take_until(text, '\n'))) return true;
  }
  return false;
}

Values values_of(std::string_view fields) {
  Values values;
  while (!(fields = trimmed(fields)).empty() && fields[0] != '#') {
    std::string_view field = fields;
    const std::string name = field_name(take_word(fields, " \t="));
    const bool has_value = take_word(fields, "=").empty() && fields.size() > 1;
    if (name.empty() || !has_value) fail(shown(take_word(field)), " is not a known name=value");
    fields.remove_prefix(1);
    if (!values.emplace(name, take_word(fields)).second) fail(name, " is given twice");
  }
  return values;
}

/// True if `text` has a name=value whose name is a field of some problem.
bool has_field_value(std::string_view text) {
  while (text.find('=') != npos) {
    const std::string_view before = trimmed(take_until(text, '='));
    if (!field_name(before.substr(before.find_last_of(" \t|,;") + 1)).empty()) return true;
  }
  return false;
}

/// True if `text` looks like what the log prints after a problem: a path, its details, and the
/// time.
bool is_plan(std::string_view text) {
  return std::ranges::count(kd::detail::path_names, take_word(text, " \t|")) > 0 &&
         !has_field_value(text);
}

class CallReader {
 public:
  explicit CallReader(Findings& found) : found_(found) {}

  void read(std::string_view text, bool is_log) {
    for (line_number_ = 1; !text.empty(); ++line_number_) {
      line_ = trimmed(take_until(text, '\n'));
      if (!line_.empty()) at_line(line_number_, [&] { is_log ? read_logged() : read_listed(); });
    }
  }

 private:
  void read_logged() {
    std::string_view rest = line_;
    auto call = take_logged_call(rest);
    if (!call) return read_other_output();
    for (; call; call = take_logged_call(rest)) {
      if (tunable_op(call->op) && call->fields.find('|') == npos)
        fail("the log's line is cut short");
      add(*call);
    }
  }

  /// Reads a line of a log that kdispatch did not print. A user may have typed a problem there, but
  /// a program may print anything, so an error is only noted.
  void read_other_output() {
    if (const auto call = as_call(line_); call && tunable_op(call->op)) {
      try {
        return add_typed(*call);
      } catch (const kd::Error&) {
        return found_.pass_over(line_number_, "a line that is no whole problem", line_);
      }
    }
    found_.pass_over(line_number_, "other output", line_);
  }

  void read_listed() {
    if (const auto call = as_call(line_)) {
      if (!is_op(call->op)) fail("op is ", shown(call->op), ", expected matmul, sdpa or conv2d");
      return add_typed(*call);
    }
    if (line_.starts_with('#') || line_.starts_with("//"))
      return found_.pass_over(line_number_, "a comment", line_);
    std::string_view rest = line_;
    const auto equals = std::ranges::count(line_, '=');
    if (spells_sizes(line_) ||
        (equals > (tunable_op(take_word(rest)) ? 0 : 2) && std::ranges::any_of(line_, is_digit)))
      fail("the line has sizes, but is not written like 'matmul m=1 n=2 k=3'");
    found_.pass_over(line_number_, "a row without sizes", line_);
  }

  /// Adds a problem from a list. The list may have been cut from a log, so a plan may follow a '|'.
  void add_typed(const Call& call) {
    add(call);
    std::string_view rest = call.fields.substr(0, call.fields.find('#'));
    if (rest.size() < call.fields.size())
      found_.pass_over(line_number_, "a comment", call.fields.substr(rest.size()));
    take_until(rest, '|');
    rest = trimmed(rest, " \t|");
    if (rest.empty() || is_plan(rest)) return;
    if (has_field_value(rest) || spells_sizes(rest))
      fail(shown(rest), " follows '|', where a log has its plan; write one problem on a line");
    found_.pass_over(line_number_, "a remark", rest);
  }

  void add(const Call& call) {
    const auto op = tunable_op(call.op);
    if (!op) return found_.pass_over(line_number_, "an op that is not tuned", call.op);
    const std::string_view fields = call.fields.substr(0, call.fields.find('|'));
    auto& remembered = remembered_.at(*op);
    if (remembered.contains(fields)) return;
    const Values values = values_of(fields);
    const auto problem = make_problem(*op, values);
    if (kd::detail::size_of(problem).multiply_adds == 0)
      return found_.pass_over(line_number_, "an empty problem", fields);
    kd::detail::check_tunable(problem);
    found_.add(problem);
    found_.pass_over_unused(line_number_, *op, values);
    if (remembered.size() < max_remembered_calls) remembered.insert(fields);
  }

  Findings& found_;
  kd::Index line_number_ = 0;
  std::string_view line_;
  /// The calls already read, for each op. A log repeats a few calls many times.
  std::array<std::unordered_set<std::string_view>, std::variant_size_v<kd::TunableProblem>>
      remembered_;
};

}  // namespace

Problems parse_shapes(std::string bytes, Notes* passed_over) {
  if (bytes.size() > max_shapes_mib << 20)
    fail("it is larger than the limit of ", max_shapes_mib, " MiB");
  const std::string text = plain_text(std::move(bytes));
  const bool is_log =
      any_line(text, [](std::string_view line) { return take_logged_call(line).has_value(); });
  const auto is_listed = [](std::string_view line) {
    const auto call = as_call(line);
    return call && tunable_op(call->op);
  };
  Findings found(is_log ? max_named_in_log : max_named_in_list);
  if (is_log || any_line(text, is_listed)) {
    CallReader(found).read(text, is_log);
  } else {
    read_table(text, found);
  }
  if (passed_over != nullptr) *passed_over = found.notes();
  if (found.problems().empty()) fail("it holds no matmul, sdpa or conv2d to tune");
  return found.problems();
}

Problems read_shapes(const std::filesystem::path& path, Notes* passed_over) {
  std::string bytes = kd::detail::read_file(path, max_shapes_mib);
  try {
    Problems problems = parse_shapes(std::move(bytes), passed_over);
    for (kd::TunableProblem& problem : problems) problem = kd::detail::as_called(problem);
    return problems;
  } catch (const kd::Error& error) {
    fail(path.string(), ": ", error.what());
  }
}

}  // namespace tuner
