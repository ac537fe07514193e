// The plug-in's own form of a graph, which the fusions rewrite.
#pragma once

#include <algorithm>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "onnx/runtime.hpp"
#include "support/mapped_bytes.hpp"

namespace examples::onnx {

struct Node;

struct Value {
  Ort::ConstValueInfo source{};
  std::shared_ptr<const std::filesystem::path> model_path{};  ///< empty for a model from memory
  Type type = Type::Other;
  /// What is known before a run. An extent may be -1, and the shape is empty if the rank is
  /// unknown.
  Shape shape{};
  bool is_constant = false;
  Node* producer = nullptr;
  /// By inputs of nodes, by their subgraphs, and as an output of the graph.
  int uses = 0;

  /// The elements of a constant. They last as long as both the result and ONNX Runtime's graph.
  Tensor constant() const {
    Ort::ConstValue value{nullptr};
    Ort::ThrowOnError(source.GetInitializer(value));
    Tensor tensor = borrowed(value);
    Ort::ExternalInitializerInfo file{nullptr};
    Ort::ThrowOnError(source.GetExternalInitializerInfo(file));
    if (file == nullptr || model_path->empty() || tensor.size() == 0) return tensor;
    // ONNX Runtime's own mapping would keep all weights in memory until the last are packed.
    const auto mapping =
        std::make_shared<MappedBytes>(model_path->parent_path() / file.GetFilePath(),
                                      file.GetFileOffset(), tensor.size() * bytes_of(tensor.type));
    tensor.data = const_cast<std::byte*>(mapping->bytes().data());
    tensor.memory = mapping;
    return tensor;
  }

  bool is_float_scalar() const { return is_constant && type == Type::Float && volume(shape) == 1; }
  float scalar() const { return *constant().elements<float>(); }
};

/// `std::monostate` stands for the kinds that no op here reads, such as graphs.
using Attribute = std::variant<std::monostate, Index, float, std::string, Shape, kd::Activation>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  /// ONNX's name, after the domain and a dot if there is one. It is empty if no op may take the
  /// node.
  std::string op{};
  std::vector<Value*> inputs{};  ///< null where an optional one is absent
  Attributes attributes{};
  std::vector<Value*> outputs{};
  /// The nodes of ONNX Runtime's graph that this one stands for.
  std::vector<Ort::ConstNode> sources{};

  Value* input(std::size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }

  void set_input(std::size_t i, Value* value) {
    inputs.resize(std::max(inputs.size(), i + 1));
    inputs[i] = value;
    trim_inputs();
  }

  /// Drops the absent inputs at the end, so that patterns can count the others.
  void trim_inputs() {
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  }

  bool has(std::string_view name) const { return attributes.contains(name); }

  template <class T>
  T get(std::string_view name, const T& otherwise = {}) const {
    const auto found = attributes.find(name);
    return found != attributes.end() ? std::get<T>(found->second) : otherwise;
  }
};

struct Graph {
  std::deque<Value> values;
  std::list<Node> nodes;  ///< each after those whose outputs it reads
  std::map<std::string, Value*> named;
  std::shared_ptr<const std::filesystem::path> model_path;
};

/// The inputs of a product, which is a matmul or a convolution. Fusions fill in the addends.
enum ProductInput : std::size_t { x_input, weights_input, bias_input, residual_input };
/// The further inputs of MatMulNBits.
enum QuantizedInput : std::size_t { scales_input = 4, zero_points_input, group_index_input };

}  // namespace examples::onnx
