// What the plug-in knows about each op.
#pragma once

#include <any>
#include <array>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "onnx/context.hpp"
#include "onnx/graph.hpp"

namespace examples::onnx {

/// The inputs of a step. Moving from one lets the step write its result in its place.
class Inputs {
 public:
  explicit Inputs(std::span<Tensor> tensors, std::size_t output) : output(output), all(tensors) {}

  /// An input that is absent gives a tensor that converts to false.
  Tensor& operator[](std::size_t i) { return i < all.size() ? all[i] : absent_; }

  const std::size_t output;  ///< which output of the node is wanted
  const std::span<Tensor> all;

 private:
  Tensor absent_;
};

/// Computes one output of a node. Several runs may call it at once.
using Step = std::function<Tensor(const Context&, Inputs&)>;

/// Packs constant weights, once for all nodes that use them in the same way.
class Packer {
 public:
  explicit Packer(kd::Precision precision) : on_({.max_threads = 1, .precision = precision}) {}

  const kd::RuntimeDispatcher& dispatcher() const { return on_; }

  /// Calls `pack(weights)`. It then takes the weights from the node's inputs, with any
  /// scales and zero points, so that no other copy is kept. `form` holds all else on which the
  /// result depends.
  template <class Pack>
  auto take_weights(Node& node, const Shape& form, const Pack& pack) {
    constexpr std::array<std::size_t, 3> taken{weights_input, scales_input, zero_points_input};
    std::vector<std::string> names{node.op};
    for (const std::size_t i : taken)
      if (const Value* const value = node.input(i)) names.push_back(value->source.GetName());
    std::any& packed = packed_[{names, form}];
    if (!packed.has_value()) packed = pack(node.input(weights_input)->constant());
    for (const std::size_t i : taken) node.set_input(i, nullptr);
    return std::any_cast<decltype(pack(Tensor{}))>(packed);
  }

 private:
  kd::RuntimeDispatcher on_;
  std::map<std::pair<std::vector<std::string>, Shape>, std::any> packed_;
};

/// A larger size in an attribute is left to ONNX Runtime, so that no sum or product overflows here.
inline constexpr Index longest_extent = Index{1} << 30;

enum class Role {
  Anchor,    ///< It is faster here, and so may start a partition.
  Follower,  ///< It is taken after an anchor, to keep the data in the cache and in its layout.
  Link,      ///< It gains nothing, and is only taken between nodes that are.
};

struct Op {
  Role role;
  /// True if `make` covers all that the node's types and attributes can mean.
  bool (*understands)(const Node&);
  Step (*make)(Node&, Packer&);
  /// For an anchor, a guess at its multiply-adds.
  double (*work)(const Node&) = nullptr;
};

/// True if the first output and the first `Count` inputs, where present, hold floats, if there are
/// no further inputs, and if no further output is used.
template <std::size_t Count>
bool on_floats(const Node& node) {
  const auto holds_floats = [](const Value* value) { return !value || value->type == Type::Float; };
  const auto is_unused = [](const Value* value) { return !value || value->uses == 0; };
  return node.outputs[0] != nullptr && holds_floats(node.outputs[0]) &&
         node.inputs.size() <= Count && std::ranges::all_of(node.inputs, holds_floats) &&
         std::all_of(node.outputs.begin() + 1, node.outputs.end(), is_unused);
}

}  // namespace examples::onnx
