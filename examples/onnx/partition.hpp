// Chooses the nodes that the plug-in takes, and groups them into partitions. ONNX Runtime calls
// each partition as one node, so no path may leave a partition and come back to it.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "onnx/ops/table.hpp"

namespace examples::onnx {

using Partition = std::vector<const Node*>;

/// A node's stage is the most times that a path to it passes from a node that is taken to one that
/// is not. The taken nodes of a stage form one partition. With `takes_all`, neither roles nor sizes
/// count.
inline std::map<int, Partition> partition(const Graph& graph, bool takes_all) {
  std::map<const Node*, int> stages;
  std::map<const Node*, const Op*> taken;
  for (const Node& node : graph.nodes) {
    int stage = 0, last_taken = -1;
    for (const Value* const input : node.inputs) {
      if (input == nullptr || input->producer == nullptr) continue;
      stage = std::max(stage, stages.at(input->producer));
      if (taken.contains(input->producer))
        last_taken = std::max(last_taken, stages.at(input->producer));
    }
    const Op* const op = op_for(node);
    if (op != nullptr && (takes_all || op->role == Role::Anchor || last_taken == stage))
      taken[&node] = op;
    stages[&node] = taken.contains(&node) ? stage : std::max(stage, last_taken + 1);
  }

  std::map<int, Partition> partitions;
  std::set<const Node*> read_in_stage;
  for (auto at = graph.nodes.rbegin(); at != graph.nodes.rend(); ++at) {
    const Node& node = *at;
    if (!taken.contains(&node)) continue;
    if (!takes_all && taken.at(&node)->role == Role::Link && !read_in_stage.contains(&node))
      continue;
    partitions[stages.at(&node)].push_back(&node);
    for (const Value* const input : node.inputs) {
      if (input != nullptr && input->producer != nullptr &&
          stages.at(input->producer) == stages.at(&node))
        read_in_stage.insert(input->producer);
    }
  }
  std::erase_if(partitions, [&](const auto& entry) {
    double work = 0;
    for (const Node* const node : entry.second)
      if (const Op& op = *taken.at(node); op.role == Role::Anchor) work += op.work(*node);
    return !takes_all && work < least_work;
  });
  return partitions;
}

}  // namespace examples::onnx
