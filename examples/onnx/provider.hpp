// The execution provider of one session, behind ONNX Runtime's C interface.
#pragma once

#include <array>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/fusions.hpp"
#include "onnx/partition.hpp"
#include "onnx/program.hpp"
#include "onnx/read_graph.hpp"
#include "onnx/session_threads.hpp"

namespace examples::onnx {

/// No exception may cross the C interface.
template <class Body>
OrtStatus* as_status(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    std::array<char, 1024> message{};
    std::snprintf(message.data(), message.size(), "kdispatch: %s", error.what());
    return Ort::GetApi().CreateStatus(ORT_FAIL, message.data());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, "kdispatch: an unknown error");
  }
}

struct Options {
  explicit Options(const OrtSessionOptions* session) {
    OrtKeyValuePairs* entries = nullptr;
    Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
    constexpr std::string_view prefix = "ep.kdispatchexecutionprovider.";
    for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs())
      if (key.starts_with(prefix)) set(key.substr(prefix.size()), value);
  }

  void set(const std::string& name, const std::string& value) {
    const auto is_second = [&](std::string_view first, std::string_view second) {
      if (value != first && value != second)
        fail("the option ", name, " is '", value, "', expected ", first, " or ", second);
      return value == second;
    };
    if (name == "precision") {
      precision = is_second("full", "fast") ? kd::Precision::Fast : kd::Precision::Full;
    } else if (name == "take") {
      takes_all = is_second("faster", "all");
    } else {
      fail("there is no option '", name, "', only precision and take");
    }
  }

  kd::Precision precision = kd::Precision::Full;
  bool takes_all = false;
};

class Provider : public OrtEp {
 public:
  explicit Provider(const Options& options)
      : OrtEp{}, options_(options), on_({.precision = options.precision}) {
    ort_version_supported = api_version;
    GetName = [](const OrtEp*) noexcept { return provider_name; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return as_status([&] { static_cast<Provider*>(self)->claim(graph, info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode** /*context_nodes*/) noexcept {
      return as_status([&] {
        static_cast<Provider*>(self)->compile({graphs, count}, fused, kernels);
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
      for (OrtNodeComputeInfo* const kernel : std::span(kernels, count))
        delete static_cast<Kernel*>(kernel);
    };
    OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept {
      return as_status([&] { static_cast<Provider*>(self)->threads_.start_run(); });
    };
  }

 private:
  /// Runs one partition. It has no state, so concurrent runs share it.
  struct Kernel : OrtNodeComputeInfo {
    Kernel(Provider& provider, Program program)
        : OrtNodeComputeInfo{}, provider(provider), program(std::move(program)) {
      ort_version_supported = api_version;
      CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        *state = nullptr;
        return nullptr;
      };
      Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
        const Kernel& kernel = *static_cast<Kernel*>(self);
        return as_status([&] { kernel.provider.run(kernel.program, Ort::KernelContext(context)); });
      };
      ReleaseState = [](OrtNodeComputeInfo*, void* /*state*/) {};
    }

    Provider& provider;
    Program program;
  };

  static Graph fused_graph(const OrtGraph* source) {
    Graph graph = read_graph(Ort::ConstGraph(source));
    fuse(graph);
    return graph;
  }

  void claim(const OrtGraph* source, OrtEpGraphSupportInfo* info) const {
    const Graph graph = fused_graph(source);
    const OrtNodeFusionOptions fusion{api_version, /*drop_constant_initializers=*/true};
    for (const auto& [stage, nodes] : partition(graph, options_.takes_all)) {
      std::vector<const OrtNode*> sources;
      for (const Node* const node : nodes)
        sources.insert(sources.end(), node->sources.begin(), node->sources.end());
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(info, sources.data(),
                                                                          sources.size(), &fusion));
    }
  }

  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused,
               OrtNodeComputeInfo** results) {
    Packer packer(options_.precision);
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const OrtGraph* const source : graphs) {
      Graph graph = fused_graph(source);
      kernels.push_back(
          std::make_unique<Kernel>(*this, Program(graph, Ort::ConstNode(*fused++), packer)));
    }
    for (std::unique_ptr<Kernel>& kernel : kernels) *results++ = kernel.release();
  }

  void run(const Program& program, const Ort::KernelContext& context) {
    SessionPool pool = threads_.pool(context);
    const kd::RuntimeDispatcher on = on_.on(pool);
    Ort::Allocator arena = context.GetAllocator(*static_cast<const OrtMemoryInfo*>(memory_));
    program.run({on, context, arena});
  }

  Options options_;
  kd::RuntimeDispatcher on_;
  ThreadCounter threads_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
};

}  // namespace examples::onnx
