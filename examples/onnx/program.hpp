// A compiled partition: a list of steps, which read and write numbered slots.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "onnx/ops/table.hpp"
#include "support/buffer.hpp"

namespace examples::onnx {

class Program {
 public:
  /// `fused` is the node that stands for the partition in ONNX Runtime's graph.
  Program(Graph& graph, const Ort::ConstNode& fused, Packer& packer) {
    Slots slots;
    for (const Ort::ConstValueInfo& input : fused.GetInputs()) {
      slots[graph.named.at(input.GetName())] = initial_.size();
      initial_.emplace_back();
    }
    inputs_ = initial_.size();
    std::map<const Value*, std::size_t> outputs;
    for (const Ort::ConstValueInfo& output : fused.GetOutputs())
      outputs.emplace(graph.named.at(output.GetName()), outputs.size());

    for (Node& node : graph.nodes) {
      const std::string name = name_of(node);
      const Op* const op = op_for(node);
      if (op == nullptr) fail(name, " was taken, but cannot be run");
      const Step step = naming_errors(name, [&] { return op->make(node, packer); });
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        const Value* const value = node.outputs[i];
        if (value == nullptr || value->uses == 0) continue;
        Instruction& instruction = instructions_.emplace_back(Instruction{name, step, i});
        for (const Value* const input : node.inputs)
          instruction.operands.push_back({slot_of(input, slots)});
        instruction.slot = slot_of(value, slots);
        if (outputs.contains(value)) instruction.output = outputs.at(value);
      }
    }
    mark_last_uses();
  }

  void run(const Context& context) const {
    std::vector<Tensor> slots(initial_.size()), operands;
    for (std::size_t i = 0; i < inputs_; ++i) slots[i] = borrowed(context.kernel.GetInput(i));
    for (const Instruction& instruction : instructions_) {
      for (const auto [slot, is_last_use] : instruction.operands) {
        if (initial_[slot])
          operands.push_back(initial_[slot]);
        else
          operands.push_back(is_last_use ? std::move(slots[slot]) : slots[slot]);
      }
      Context own = context;
      own.output = instruction.output;
      Inputs inputs(operands, instruction.node_output);
      Tensor result =
          naming_errors(instruction.name, [&] { return instruction.step(own, inputs); });
      operands.clear();
      if (own.output) {
        const Tensor output = own.allocate_output(result.shape, result.type);
        if (output.data != result.data) copy(context.on, result, output);
      }
      if (instruction.is_read) slots[instruction.slot] = std::move(result);
    }
  }

 private:
  using Slots = std::map<const Value*, std::size_t>;

  struct Operand {
    std::size_t slot;
    bool is_last_use = false;
  };

  struct Instruction {
    std::string name;
    Step step;
    std::size_t node_output;
    std::vector<Operand> operands{};
    std::size_t slot = 0;                 ///< of the result
    bool is_read = false;                 ///< by a later instruction
    std::optional<std::size_t> output{};  ///< of the partition, if the result is one
  };

  static std::string name_of(const Node& node) {
    return node.op + " of '" + node.outputs[0]->source.GetName() + "'";
  }

  template <class Body>
  static std::invoke_result_t<Body> naming_errors(const std::string& name, const Body& body) {
    try {
      return body();
    } catch (const std::exception& error) {
      fail(name, ": ", error.what());
    }
  }

  /// A constant is copied, because ONNX Runtime releases its own. An absent input has a slot that
  /// stays empty.
  std::size_t slot_of(const Value* value, Slots& slots) {
    const auto [entry, is_new] = slots.try_emplace(value, initial_.size());
    if (!is_new) return entry->second;
    Tensor& tensor = initial_.emplace_back();
    if (value != nullptr && value->is_constant) {
      const Tensor given = value->constant();
      const auto& bytes =
          constants_.emplace_back(given.data, given.data + given.size() * bytes_of(given.type));
      tensor = Tensor::dense(given.type, bytes.data(), given.shape);
    }
    return entry->second;
  }

  void mark_last_uses() {
    std::set<std::size_t> read_later;
    for (auto instruction = instructions_.rbegin(); instruction != instructions_.rend();
         ++instruction) {
      instruction->is_read = read_later.contains(instruction->slot);
      std::vector<Operand>& operands = instruction->operands;
      for (auto operand = operands.rbegin(); operand != operands.rend(); ++operand)
        operand->is_last_use = read_later.insert(operand->slot).second;
    }
  }

  std::size_t inputs_ = 0;       ///< They have the first slots.
  std::vector<Tensor> initial_;  ///< the constant in each slot, if it has one
  std::vector<std::vector<std::byte, CacheAligned<std::byte>>> constants_;
  std::vector<Instruction> instructions_;
};

}  // namespace examples::onnx
