// Reads ONNX Runtime's graph, and gives each op one spelling for all versions of the operator set.
#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "onnx/graph.hpp"

namespace examples::onnx {

/// An op whose definition changes after this version of the operator set is left alone.
inline constexpr int newest_opset = 25;

inline Attribute read_attribute(const Ort::ConstOpAttr& attribute) {
  const auto read = [&](auto value) {
    Ort::ThrowOnError(attribute.GetValue(value));
    return Attribute(value);
  };
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return read(Index{});
    case ORT_OP_ATTR_FLOAT: return read(float{});
    case ORT_OP_ATTR_STRING: return read(std::string{});
    case ORT_OP_ATTR_INTS: {
      Shape values;
      Ort::ThrowOnError(attribute.GetValueArray(values));
      return values;
    }
    default: return {};
  }
}

inline Value* read_value(Graph& graph, const Ort::ConstValueInfo& source) {
  if (source == nullptr) return nullptr;
  Value*& value = graph.named[source.GetName()];
  if (value != nullptr) return value;
  value = &graph.values.emplace_back(Value{.source = source,
                                           .model_path = graph.model_path,
                                           .is_constant = source.IsConstantInitializer()});
  const Ort::ConstTypeInfo info = source.TypeInfo();
  if (info != nullptr && info.GetONNXType() == ONNX_TYPE_TENSOR) {
    value->type = type_of(info.GetTensorTypeAndShapeInfo().GetElementType());
    value->shape = info.GetTensorTypeAndShapeInfo().GetShape();
  }
  // A model may declare a constant's shape with unknown extents, or not at all.
  if (value->is_constant && value->type != Type::Other &&
      (value->shape.empty() || std::ranges::min(value->shape) < 0))
    value->shape = value->constant().shape;
  return value;
}

/// Newer operator sets pass as an input what older ones pass as an attribute. If it is a constant,
/// this makes it an attribute again.
inline void input_to_attribute(Node& node, std::size_t i, const char* name) {
  Value* const value = node.input(i);
  if (value == nullptr || !value->is_constant) return;
  if (value->is_float_scalar()) {
    node.attributes[name] = value->scalar();
  } else if (value->type == Type::Int64 && value->shape.size() <= 1) {
    node.attributes[name] = value->constant().integers();
  } else {
    return;
  }
  node.set_input(i, nullptr);
}

inline void respell_activation(Node& node) {
  using enum kd::Activation;
  static const std::map<std::string_view, kd::Activation> plain{
      {"Relu", Relu},           {"LeakyRelu", LeakyRelu}, {"Gelu", Gelu},
      {"HardSwish", HardSwish}, {"Softplus", Softplus},   {"com.microsoft.Gelu", Gelu}};
  kd::Activation kind = plain.contains(node.op) ? plain.at(node.op) : None;
  if (node.op == "Gelu" && node.get<std::string>("approximate") == "tanh") kind = GeluTanh;
  if (node.op == "Clip" && node.inputs.size() == 1 && node.get("min", -1.0F) == 0 &&
      node.get("max", 0.0F) == 6)
    kind = Relu6;
  if (kind == None) return;
  node.attributes = {{"activation", kind}, {"slope", node.get("alpha", 0.01F)}};
  node.op = "Activation";
}

inline void respell(Node& node, int version) {
  const std::string op = node.op;
  if (op == "ReduceMean" || op == "Squeeze" || op == "Unsqueeze")
    input_to_attribute(node, 1, "axes");
  if (op == "Split") input_to_attribute(node, 1, "split");
  if (op == "Pad" && node.input(0)->type == Type::Float) {
    input_to_attribute(node, 1, "pads");
    input_to_attribute(node, 2, "value");
  }
  if (op == "Clip" && node.input(0)->type == Type::Float) {
    input_to_attribute(node, 1, "min");
    input_to_attribute(node, 2, "max");
  }
  respell_activation(node);
  // "to_the_end" says that a row spans "axis" and all the axes after it.
  if (op == "Softmax") {
    node.attributes.try_emplace("axis", Index{version < 13 ? 1 : -1});
    node.attributes["to_the_end"] = Index{version < 13};
  }
  // Before version 19, ONNX Runtime also counts what a window overhangs the padded image by.
  if (op == "AveragePool")
    node.attributes["counts_overhang"] =
        Index{version < 19 && node.get<Index>("count_include_pad") != 0};
  if (op == "LayerNormalization" || op == "RMSNormalization" ||
      op == "SimplifiedLayerNormalization") {
    node.op = op == "LayerNormalization" ? "LayerNorm" : "RmsNorm";
    node.attributes["to_the_end"] = Index{1};
  }
  if (op == "com.microsoft.MatMulNBits") {
    node.op = "MatMulNBits";
    const Node given = node;
    node.inputs = {given.input(0), given.input(1), given.input(5), nullptr, given.input(2)};
    node.set_input(zero_points_input, given.input(3));
    node.set_input(group_index_input, given.input(4));
  }
}

/// True if the node is for the plug-in to take, as far as can be told without knowing the op.
inline bool is_available(const Ort::ConstNode& source, const Node& node) {
  const char* owner = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(source, &owner));
  if (owner != nullptr && *owner != '\0' && std::string_view(owner) != provider_name) return false;
  // ONNX Runtime turns a node that reads dequantized values into one that multiplies integers.
  const auto is_dequantized = [](const Value* value) {
    return value && value->producer && value->producer->op.ends_with("DequantizeLinear");
  };
  return source.GetSinceVersion() <= newest_opset &&
         std::ranges::none_of(node.inputs, is_dequantized);
}

inline Graph read_graph(const Ort::ConstGraph& source) {
  Graph graph;
  graph.model_path = std::make_shared<std::filesystem::path>(source.GetModelPath());
  for (const Ort::ConstNode& original : source.GetNodes()) {
    Node& node = graph.nodes.emplace_back(Node{.sources = {original}});
    for (const Ort::ConstValueInfo& input : original.GetInputs())
      node.inputs.push_back(read_value(graph, input));
    for (const Ort::ConstValueInfo& output : original.GetOutputs()) {
      node.outputs.push_back(read_value(graph, output));
      if (node.outputs.back() != nullptr) node.outputs.back()->producer = &node;
    }
    const std::string domain = original.GetDomain();
    const std::string op =
        (domain.empty() || domain == "ai.onnx" ? "" : domain + ".") + original.GetOperatorType();
    if (op.ends_with("DequantizeLinear") || is_available(original, node)) node.op = op;
    // What a subgraph reads from outside must be ready before its node runs, like any input.
    for (const Ort::ConstValueInfo& input : original.GetImplicitInputs())
      node.inputs.push_back(read_value(graph, input));
    node.trim_inputs();
    for (const Ort::ConstOpAttr& attribute : original.GetAttributes())
      node.attributes[attribute.GetName()] = read_attribute(attribute);
    respell(node, original.GetSinceVersion());
    for (Value* const input : node.inputs)
      if (input != nullptr) ++input->uses;
  }
  for (const Ort::ConstValueInfo& output : source.GetOutputs()) ++read_value(graph, output)->uses;
  return graph;
}

}  // namespace examples::onnx
