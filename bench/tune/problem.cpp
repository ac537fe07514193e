#include "problem.hpp"

#include <algorithm>
#include <kdispatch/tune/fields.hpp>
#include <sstream>

namespace tuner {
namespace {

using kd::detail::fail;
using kd::detail::folded;

const std::vector<std::string_view>& required_fields(std::size_t op) {
  static const std::array<std::vector<std::string_view>, 3> fields{
      {{"m", "n", "k"},
       {"heads", "queries", "head_dim"},
       {"in_channels", "out_channels", "image", "filter"}}};
  return fields.at(op);
}

/// The word in lower case without blanks, hyphens or underscores. A common synonym, such as fp32,
/// becomes the log's word.
std::string usual_word(std::string_view word) {
  static const Values others{{"dtype", "type"},        {"datatype", "type"},
                             {"batchsize", "batch"},   {"operation", "op"},
                             {"gemm", "matmul"},       {"linear", "matmul"},
                             {"attention", "sdpa"},    {"conv", "conv2d"},
                             {"float", "f32"},         {"float32", "f32"},
                             {"fp32", "f32"},          {"double", "f64"},
                             {"float64", "f64"},       {"fp64", "f64"},
                             {"bfloat16", "bf16"},     {"half", "f16"},
                             {"float16", "f16"},       {"fp16", "f16"},
                             {"int8", "i8"},           {"colmajor", "columnmajor"},
                             {"nhwc", "channelslast"}, {"nchw", "channelsfirst"},
                             {"yes", "true"},          {"1", "true"},
                             {"no", "false"},          {"0", "false"}};
  const std::string key = folded(word);
  const auto other = others.find(key);
  return other != others.end() ? other->second : key;
}

std::size_t index_of_word(const char* name, std::string_view text, kd::detail::Words words) {
  std::string valid;
  for (std::size_t place = 0; place < words.size(); ++place) {
    if (folded(words[place]) == usual_word(text)) return place;
    valid.append(place == 0 ? "" : ", ").append(words[place]);
  }
  fail(name, " is ", shown(text), ", expected one of ", valid);
}

/// The numbers in a value such as 3x3 or 1:0:1:0.
std::vector<kd::Index> numbers_in(const char* name, std::string text) {
  std::ranges::replace(text, 'x', ':');
  std::ranges::replace(text, 'X', ':');
  text += ':';
  std::vector<kd::Index> numbers;
  for (std::string_view rest = text; !rest.empty();) {
    numbers.push_back(whole_number(name, trimmed(take_until(rest, ':'))));
  }
  return numbers;
}

/// True if text such as "224,224" or "1,0" could be a height and a width, and not one number. Only
/// padding may be 0.
bool may_be_pair(std::string_view text, bool padding) {
  const std::size_t mark = text.find_first_of(", ");
  if (mark == std::string_view::npos || text.find_first_of("xX:eE") != std::string_view::npos)
    return false;
  const std::string_view second = trimmed(text.substr(mark + 1));
  return second == "0" ? padding && text.substr(0, mark) != "0"
                       : !second.empty() && second[0] != '0';
}

template <class T>
void read_value(const char* name, const std::string& text, T& value) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(index_of_word(name, text, kd::detail::words_for(value)));
  } else if constexpr (std::same_as<T, bool>) {
    value = index_of_word(name, text, std::array<std::string_view, 2>{"false", "true"}) == 1;
  } else if constexpr (std::same_as<T, kd::Index>) {
    value = whole_number(name, text);
  } else {
    constexpr bool padding = std::same_as<T, kd::Padding>;
    const auto numbers =
        may_be_pair(text, padding) ? std::vector<kd::Index>{} : numbers_in(name, text);
    if (numbers.size() != 1 && numbers.size() != 2 && !(padding && numbers.size() == 4)) {
      fail(name, " is ", shown(text), ", expected one number in plain digits or HEIGHTxWIDTH",
           padding ? " or TOP:LEFT:BOTTOM:RIGHT" : "");
    }
    std::size_t next = 0;
    kd::detail::for_each_field(
        value, [&](const char*, kd::Index& side) { side = numbers[next++ % numbers.size()]; });
  }
}

/// Replaces a matmul's `layout` by the fields `a` and `b` that it stands for.
void expand_layout(Values& values) {
  if (!values.contains("layout")) return;
  if (values.contains("a") || values.contains("b")) fail("give layout, or a and b, but not both");
  const std::string word = usual_word(values["layout"]);
  if (word == "nn" || word == "nt" || word == "tn" || word == "tt") {
    values["a"] = word[0] == 't' ? "column_major" : "row_major";
    values["b"] = word[1] == 't' ? "column_major" : "row_major";
  } else if (word == "packed" || word == "rowmajor") {
    values["b"] = word;
  } else {
    fail("layout is ", shown(values["layout"]), ", expected row_major, packed, NN, NT, TN or TT; ",
         "for others, use columns a and b to say which operand is meant");
  }
}

void complete_sdpa(Values& values) {
  values.emplace("kv_heads", values["heads"]);
  values.emplace("keys", values["queries"]);
  values.emplace("value_dim", values["head_dim"]);
  const std::string causal = values.contains("causal") ? usual_word(values["causal"]) : "";
  if (causal == "false") values["causal"] = "none";
}

}  // namespace

std::string field_name(std::string_view label) {
  static const Values names = [] {
    Values all{{"op", "op"}};
    for (std::size_t op = 0; op < kd::detail::tunable_op_names.size(); ++op) {
      const auto add = [&](const char* name, auto&) { all[folded(name)] = name; };
      std::visit([&](auto problem) { kd::detail::for_each_field(problem, add); },
                 kd::detail::blank_problem(op));
    }
    return all;
  }();
  if (label.empty() || is_digit(label[0])) return "";
  // "M (rows)", "**M**" and "M:" are all m.
  const auto name =
      names.find(usual_word(trimmed(label.substr(0, label.find_first_of("([")), " *`:\n")));
  return name != names.end() ? name->second : "";
}

std::optional<std::size_t> tunable_op(std::string_view word) {
  const auto& names = kd::detail::tunable_op_names;
  const auto* const name = std::find(names.begin(), names.end(), usual_word(word));
  if (name == names.end()) return {};
  return name - names.begin();
}

bool is_op(std::string_view word) {
  // The log has one more name than `OpKind`, since 8-bit convolution is of the kind conv2d.
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all{folded("quantized_conv2d")};
    for (const std::string_view name : kd::detail::op_kind_names) all.push_back(folded(name));
    return all;
  }();
  return tunable_op(word) || std::ranges::count(names, folded(word)) > 0;
}

bool is_required(std::string_view name) {
  for (std::size_t op = 0; op < kd::detail::tunable_op_names.size(); ++op) {
    if (std::ranges::count(required_fields(op), name) > 0) return true;
  }
  return false;
}

bool has_field(std::size_t op, std::string_view name) {
  bool found = name == "op" || name == "type" ||
               (name == "layout" && kd::detail::tunable_op_names.at(op) == "matmul");
  const auto compare = [&](const char* field, auto&) { found = found || name == field; };
  std::visit([&](auto problem) { kd::detail::for_each_field(problem, compare); },
             kd::detail::blank_problem(op));
  return found;
}

std::vector<std::size_t> complete_ops(const Values& values) {
  std::vector<std::size_t> ops;
  for (std::size_t op = 0; op < kd::detail::tunable_op_names.size(); ++op) {
    if (std::ranges::all_of(required_fields(op), [&](auto name) { return values.contains(name); }))
      ops.push_back(op);
  }
  return ops;
}

kd::TunableProblem make_problem(std::size_t op, Values values) {
  const std::string_view op_name = kd::detail::tunable_op_names.at(op);
  for (const std::string_view name : required_fields(op)) {
    if (!values.contains(name)) fail(op_name, " needs a value for ", name);
  }
  if (op_name == "sdpa") complete_sdpa(values);
  if (op_name == "matmul") {
    expand_layout(values);
  } else if (values.contains("type") && usual_word(values["type"]) != "f32") {
    fail("type is ", shown(values["type"]), ", but ", op_name, " is tuned only in f32");
  }
  kd::TunableProblem problem = kd::detail::blank_problem(op);
  const auto read = [&](const char* name, auto& field) {
    if (values.contains(name)) read_value(name, values[name], field);
  };
  std::visit([&](auto& one) { kd::detail::for_each_field(one, read); }, problem);
  kd::detail::check_entry({problem});
  return problem;
}

std::string spelled(const kd::TunableProblem& problem) {
  std::ostringstream text;
  text << problem;
  return text.str();
}

}  // namespace tuner
