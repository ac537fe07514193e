// An ONNX Runtime session of one operator, bound to the caller's memory before timing.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "harness/measure.hpp"

namespace bench::onnx {

inline const std::string standard_domain;
inline const std::string microsoft_domain = "com.microsoft";
inline const std::string blocked_domain = "com.microsoft.nchwc";

struct Tensor {
  template <class T>
  Tensor(std::string tensor_name, T* elements, std::vector<Index> tensor_extents)
      : name(std::move(tensor_name)),
        data(elements),
        extents(std::move(tensor_extents)),
        type(Ort::TypeToTensorType<T>::type),
        bytes(sizeof(T)) {
    for (const Index extent : extents) bytes *= extent;
  }

  Ort::Value value() const {
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor(cpu, data, bytes, extents.data(), extents.size(), type);
  }

  Ort::ValueInfo info() const {
    const Ort::TensorTypeAndShapeInfo shape(type, extents);
    return Ort::ValueInfo(name, Ort::TypeInfo::CreateTensorInfo(shape.GetConst()).GetConst());
  }

  std::string name;
  void* data;
  std::vector<Index> extents;
  ONNXTensorElementDataType type;
  std::size_t bytes;
};

struct Operands {
  std::vector<Tensor> inputs, outputs;  // an optional input that is left out has no name
  Index constants = 0;                  // the last of the inputs

  std::vector<Tensor> variables() const {
    std::vector<Tensor> given(inputs.begin(), inputs.end() - constants);
    std::erase_if(given, [](const Tensor& tensor) { return tensor.name.empty(); });
    return given;
  }
};

class Operator {
 public:
  explicit Operator(std::string type, std::string domain = standard_domain)
      : type_(std::move(type)), domain_(std::move(domain)) {}

  Operator& with(const char* name, Index value) {
    attributes_.emplace_back(name, &value, 1, ORT_OP_ATTR_INT);
    return *this;
  }

  Operator& with(const char* name, float value) {
    attributes_.emplace_back(name, &value, 1, ORT_OP_ATTR_FLOAT);
    return *this;
  }

  Operator& with(const char* name, const std::vector<Index>& values) {
    attributes_.emplace_back(name, values.data(), static_cast<int>(values.size()),
                             ORT_OP_ATTR_INTS);
    return *this;
  }

  Operator& with(const char* name, const std::string& value) {
    attributes_.emplace_back(name, value.data(), static_cast<int>(value.size()),
                             ORT_OP_ATTR_STRING);
    return *this;
  }

  Operator& labelled(const std::string& label) {
    label_ = ", " + label;
    return *this;
  }

  // `operands_of(copy)` names the memory of each copy of the workload.
  template <class OperandsOf>
  void measure(const Case& spec, Workload& workload, OperandsOf operands_of) {
    const std::string method = (domain_.empty() ? type_ : domain_ + "." + type_) + label_;
    try {
      std::vector<Ort::Session> sessions;
      std::vector<Ort::IoBinding> bindings;
      for (Index copy = 0; copy < workload.copies(); ++copy) {
        const Operands operands = operands_of(copy);
        if (copy == 0 || operands.constants > 0)
          sessions.push_back(make_session(operands, spec.threads()));
        bindings.push_back(bind(sessions.back(), operands));
      }
      const Ort::RunOptions options;
      bench::measure(spec, method, workload, [&](Index copy) {
        sessions[copy % sessions.size()].Run(options, bindings[copy]);
      });
    } catch (const Ort::Exception& error) {
      spec.report_failure(method, error.what());  // another operator may still take the case
    }
  }

 private:
  // All sessions share one pool. A process has one thread count.
  static Ort::Env& environment(int threads) {
    static Ort::Env env = [&] {
      Ort::ThreadingOptions pool;
      pool.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1);
      Ort::Env created(pool, ORT_LOGGING_LEVEL_ERROR);
      created.DisableTelemetryEvents();
      return created;
    }();
    return env;
  }

  static std::vector<std::string> names(const std::vector<Tensor>& tensors) {
    std::vector<std::string> list;
    for (const Tensor& tensor : tensors) list.push_back(tensor.name);
    return list;
  }

  static std::vector<Ort::ValueInfo> infos(const std::vector<Tensor>& tensors) {
    std::vector<Ort::ValueInfo> list;
    for (const Tensor& tensor : tensors) list.push_back(tensor.info());
    return list;
  }

  static Ort::IoBinding bind(Ort::Session& session, const Operands& operands) {
    Ort::IoBinding binding(session);
    for (const Tensor& in : operands.variables()) binding.BindInput(in.name.c_str(), in.value());
    for (const Tensor& out : operands.outputs) binding.BindOutput(out.name.c_str(), out.value());
    return binding;
  }

  Ort::Session make_session(const Operands& operands, int threads) {
    const Ort::Env& env = environment(threads);
    Ort::Graph graph;
    std::vector<Ort::ValueInfo> inputs = infos(operands.variables()),
                                outputs = infos(operands.outputs);
    graph.SetInputs(inputs);
    graph.SetOutputs(outputs);
    for (const Tensor& constant : std::span(operands.inputs).last(operands.constants)) {
      if (constant.name.empty()) continue;
      Ort::Value value = constant.value();
      graph.AddInitializer(constant.name, value, /*data_is_external=*/constant.bytes >= 128);
    }
    Ort::Node node(type_, domain_, "node", names(operands.inputs), names(operands.outputs),
                   attributes_);
    graph.AddNode(node);
    Ort::Model model({{standard_domain, 23}, {microsoft_domain, 1}, {blocked_domain, 1}});
    model.AddGraph(graph);

    Ort::SessionOptions options;
    options.DisablePerSessionThreads();
    options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    return {env, model, options};
  }

  std::string type_, domain_, label_;
  std::vector<Ort::OpAttr> attributes_;
};

}  // namespace bench::onnx
