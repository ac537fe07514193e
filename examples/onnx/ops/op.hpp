// What the plug-in knows about each op.
#pragma once

#include <any>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <utility>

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

  /// Calls `pack(dispatcher, weights)`, and takes the weights from the node's inputs, so that no
  /// other copy is kept. `form` holds all else on which the result depends.
  template <class Pack>
  auto take_weights(Node& node, const Shape& form, const Pack& pack) {
    const Value* const weights = std::exchange(node.inputs[weights_input], nullptr);
    std::any& packed = packed_[{weights->source.GetName(), node.op, form}];
    if (!packed.has_value()) packed = pack(on_, weights->constant());
    return std::any_cast<decltype(pack(on_, Tensor{}))>(packed);
  }

 private:
  kd::RuntimeDispatcher on_;
  std::map<std::tuple<std::string, std::string, Shape>, std::any> packed_;
};

/// A larger size in an attribute is left to ONNX Runtime, so that no sum or product overflows here.
inline constexpr Index longest_extent = Index{1} << 30;

enum class Role {
  Anchor,    ///< It is faster here, and so is always taken.
  Follower,  ///< It is taken after an anchor, to keep the data in the cache and in its layout.
  Link,      ///< It gains nothing, and is only taken between nodes that are.
};

struct Op {
  Role role;
  /// True if `make` covers all that the node's types and attributes can mean.
  bool (*understands)(const Node&);
  Step (*make)(Node&, Packer&);
};

/// True if the first output and the first `count` inputs, where present, hold floats, if there are
/// no further inputs, and if no further output is used.
inline bool on_floats(const Node& node, std::size_t count) {
  const auto holds_floats = [](const Value* value) { return !value || value->type == Type::Float; };
  const auto is_unused = [](const Value* value) { return !value || value->uses == 0; };
  return node.outputs[0] != nullptr && holds_floats(node.outputs[0]) &&
         node.inputs.size() <= count && std::ranges::all_of(node.inputs, holds_floats) &&
         std::all_of(node.outputs.begin() + 1, node.outputs.end(), is_unused);
}

template <std::size_t Count>
bool on_floats(const Node& node) {
  return on_floats(node, Count);
}

}  // namespace examples::onnx
