// Chooses the nodes that the plug-in takes, and groups them into partitions. ONNX Runtime calls
// each partition as one node, so no path may leave a partition and come back to it.
#pragma once

#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "onnx/ops/table.hpp"

namespace examples::onnx {

using Partition = std::vector<const Node*>;

/// A node's stage is the most times that a path to it passes from a node that is taken to one that
/// is not. The taken nodes of a stage form one partition. With `takes_all`, roles do not count.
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
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (!taken.contains(&node)) continue;
    if (taken.at(&node) == Role::Link && !read_in_stage.contains(&node)) continue;
    partitions[stages.at(&node)].push_back(&node);
    for (const Value* const input : node.inputs) {
      if (input != nullptr && input->producer != nullptr &&
          stages.at(input->producer) == stages.at(&node))
        read_in_stage.insert(input->producer);
    }
  }
  return partitions;
}

}  // namespace examples::onnx
