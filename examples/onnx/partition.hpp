// Chooses the nodes that the plug-in takes, and groups them into partitions. ONNX Runtime calls
// each partition as one node, so no path may leave a partition and come back to it.
#pragma once

#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "onnx/ops/table.hpp"

namespace examples::onnx {

using Partition = std::vector<const Node*>;

/// Below about this many multiply-adds, calling a partition costs more than its kernels gain.
inline constexpr double least_work = 1e6;

/// A guess at a node's multiply-adds. A dynamic extent counts as 64, and an unknown shape as huge.
inline double work_of(const Node& node) {
  const auto size_of = [](const Value* value) {
    double size = value->shape.empty() ? least_work : 1;
    for (const Index extent : value->shape) size *= extent < 0 ? 64 : static_cast<double>(extent);
    return size;
  };
  if (role_of(node, *op_for(node)) != Role::Anchor) return 0;
  const double x = size_of(node.inputs[0]), y = size_of(node.outputs[0]);
  if (node.op == "Activation" || node.op.ends_with("Norm")) return 32 * y;
  // Multiplying [m, k] by [k, n] takes the root of the three sizes' product. For a convolution, the
  // root of the taps is missing.
  const Value* const weights = node.input(weights_input);
  const double taps =
      node.op.starts_with("Conv") ? static_cast<double>(volume(kernel_of(node))) : 1;
  return std::sqrt(x * size_of(weights) * y * taps);
}

/// A node's stage is the most times that a path to it passes from a node that is taken to one that
/// is not. The taken nodes of a stage form one partition. With `takes_all`, neither roles nor sizes
/// count.
inline std::map<int, Partition> partition(const Graph& graph, bool takes_all) {
  std::map<const Node*, int> stages;
  std::map<const Node*, Role> taken;
  for (const Node& node : graph.nodes) {
    int stage = 0, last_taken = -1;
    for (const Value* const input : node.inputs) {
      if (input == nullptr || input->producer == nullptr) continue;
      stage = std::max(stage, stages.at(input->producer));
      if (taken.contains(input->producer))
        last_taken = std::max(last_taken, stages.at(input->producer));
    }
    if (const Op* const op = op_for(node)) {
      const Role role = takes_all ? Role::Anchor : role_of(node, *op);
      if (role == Role::Anchor || last_taken == stage) taken[&node] = role;
    }
    stages[&node] = taken.contains(&node) ? stage : std::max(stage, last_taken + 1);
  }

  std::map<int, Partition> partitions;
  std::set<const Node*> read_in_stage;
  for (auto at = graph.nodes.rbegin(); at != graph.nodes.rend(); ++at) {
    const Node& node = *at;
    if (!taken.contains(&node)) continue;
    if (taken.at(&node) == Role::Link && !read_in_stage.contains(&node)) continue;
    partitions[stages.at(&node)].push_back(&node);
    for (const Value* const input : node.inputs) {
      if (input != nullptr && input->producer != nullptr &&
          stages.at(input->producer) == stages.at(&node))
        read_in_stage.insert(input->producer);
    }
  }
  std::erase_if(partitions, [&](const auto& entry) {
    double work = 0;
    for (const Node* const node : entry.second) work += work_of(*node);
    return !takes_all && work < least_work;
  });
  return partitions;
}

}  // namespace examples::onnx
