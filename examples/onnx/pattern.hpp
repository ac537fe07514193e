// Patterns of nodes, and the matcher that replaces them. A pattern is written as an expression:
//
//   Op(a, b)   the output of a node of this op, with these inputs. `Op(...)` has any inputs.
//              Add and Mul match in either order.
//   x          any value, and the same one wherever the name comes again
//   x = A      the value that A matches, which is then named x
//   $x         a float constant of one element
//   0.5        such a constant, with this value to six digits
//   A | B      either pattern
#pragma once

#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "onnx/graph.hpp"

namespace examples::onnx {

struct Pattern {
  enum class Kind { Any, Scalar, Number, Op, Either };

  Kind kind = Kind::Any;
  std::string name{};  ///< of the value, if it has one
  std::string word{};  ///< the op, or the digits of the number
  std::vector<Pattern> parts{};
  bool any_inputs = false;
};

class PatternParser {
 public:
  explicit PatternParser(std::string_view text) : rest_(text) {}

  Pattern pattern() {
    Pattern first = single();
    if (!skip("|")) return first;
    return {.kind = Pattern::Kind::Either, .parts = {std::move(first), pattern()}};
  }

 private:
  bool skip(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  Pattern single() {
    const bool is_scalar = skip("$");
    const std::string word(rest_.substr(0, rest_.find_first_of(" (),=|")));
    if (word.empty()) fail("a pattern has no word before '", rest_, "'");
    rest_.remove_prefix(word.size());
    if (is_scalar) return {.kind = Pattern::Kind::Scalar, .name = word};
    if (std::isdigit(word[0]) != 0) return {.kind = Pattern::Kind::Number, .word = word};
    if (skip("=")) {
      Pattern named = pattern();
      named.name = word;
      return named;
    }
    if (!skip("(")) return {.name = word};
    Pattern op{.kind = Pattern::Kind::Op, .word = word, .any_inputs = skip("...")};
    for (; !skip(")"); skip(",")) op.parts.push_back(pattern());
    return op;
  }

  std::string_view rest_;
};

struct Match {
  std::map<std::string_view, Value*> values;
  std::set<Node*> nodes;

  /// Null if the name is in an alternative that did not match.
  Value* operator[](std::string_view name) const {
    return values.contains(name) ? values.at(name) : nullptr;
  }
  const Node& node(std::string_view name) const { return *values.at(name)->producer; }
};

/// Takes a match so far, and returns true if the rest of the pattern completes it. The matcher
/// backtracks until one does.
using Continuation = std::function<bool(const Match&)>;

inline bool match_value(const Pattern& pattern, Value* value, const Node* reader,
                        const Match& before, const Continuation& next);

/// A constant of shape [1, 1] would raise the rank of the result, unless another input has that
/// rank.
inline bool is_plain_scalar(const Value& value, const Node& reader) {
  const auto covers = [&](const Value* other) {
    return other != nullptr && other != &value && value.shape.size() <= other->shape.size();
  };
  return value.is_float_scalar() && std::ranges::any_of(reader.inputs, covers);
}

inline bool match_inputs(const Pattern& op, const Node& node, std::size_t i, bool swapped,
                         const Match& before, const Continuation& next) {
  if (i == op.parts.size()) return next(before);
  return match_value(
      op.parts[i], node.inputs[swapped ? 1 - i : i], &node, before,
      [&](const Match& so_far) { return match_inputs(op, node, i + 1, swapped, so_far, next); });
}

inline bool match_value(const Pattern& pattern, Value* value, const Node* reader,
                        const Match& before, const Continuation& next) {
  using enum Pattern::Kind;
  if (value == nullptr) return false;
  Node* const node = value->producer;
  if (pattern.kind == Op &&
      (node == nullptr || node->op != pattern.word || node->outputs[0] != value ||
       (!pattern.any_inputs && node->inputs.size() != pattern.parts.size())))
    return false;
  if ((pattern.kind == Scalar || pattern.kind == Number) && !is_plain_scalar(*value, *reader))
    return false;
  if (pattern.kind == Number) {
    double wanted = 0;
    std::from_chars(pattern.word.data(), pattern.word.data() + pattern.word.size(), wanted);
    if (!(std::abs(value->scalar() - wanted) <= 1e-6 * wanted)) return false;
  }

  Match match = before;
  if (!pattern.name.empty() && match.values.try_emplace(pattern.name, value).first->second != value)
    return false;
  if (pattern.kind == Either) {
    return std::ranges::any_of(pattern.parts, [&](const Pattern& part) {
      return match_value(part, value, reader, match, next);
    });
  }
  if (pattern.kind != Op) return next(match);
  match.nodes.insert(node);
  const bool commutes = node->op == "Add" || node->op == "Mul";
  return match_inputs(pattern, *node, 0, false, match, next) ||
         (commutes && match_inputs(pattern, *node, 0, true, match, next));
}

struct Fusion {
  std::string_view pattern;
  /// Returns the op, inputs and attributes of the node that replaces a match, or nothing to refuse.
  std::function<std::optional<Node>(const Match&)> fuse;
};

/// True if nothing else needs the values that replacing the match by `fused` would remove.
inline bool is_closed(const Match& match, const Node& root, const Node& fused) {
  for (const Node* const node : match.nodes) {
    for (const Value* const output : node->outputs) {
      if (node == &root || output == nullptr) continue;
      Index uses = 0;
      for (const Node* const reader : match.nodes)
        uses += std::ranges::count(reader->inputs, output);
      if (uses != output->uses || std::ranges::count(fused.inputs, output) > 0) return false;
    }
  }
  return true;
}

/// Puts `fused` in the place of `root`. The other matched nodes are left without outputs.
inline void replace(const Match& match, Node& root, Node fused) {
  const auto count_uses = [](const Node& node, int change) {
    for (Value* const input : node.inputs)
      if (input != nullptr) input->uses += change;
  };
  fused.outputs = root.outputs;
  fused.sources.clear();
  for (Node* const node : match.nodes) {
    count_uses(*node, -1);
    fused.sources.insert(fused.sources.end(), node->sources.begin(), node->sources.end());
    *node = {};
  }
  count_uses(fused, 1);
  root = std::move(fused);
}

inline void apply(const Fusion& fusion, Graph& graph) {
  const Pattern pattern = PatternParser(fusion.pattern).pattern();
  for (Node& root : graph.nodes) {
    if (root.outputs.empty()) continue;
    match_value(pattern, root.outputs[0], nullptr, {}, [&](const Match& match) {
      std::optional<Node> fused = fusion.fuse(match);
      if (!fused || !is_closed(match, root, *fused)) return false;
      replace(match, root, std::move(*fused));
      return true;
    });
  }
  graph.nodes.remove_if([](const Node& node) { return node.outputs.empty(); });
}

}  // namespace examples::onnx
