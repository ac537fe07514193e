// Whole models under ONNX Runtime: as exported, and after its transformer optimiser.
#include <onnxruntime_cxx_api.h>

#include <numeric>

#include "harness/model_workload.hpp"
#include "peers/onnx_operator.hpp"

namespace bench::onnx {
namespace {

Ort::Session open(const Ort::Env& env, const Case& spec, const ModelWorkload& w,
                  const std::string& graph) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(spec.threads());
  options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  // With fixed extents, the graph's arithmetic on shapes folds away.
  const OrtApi& api = Ort::GetApi();
  Ort::ThrowOnError(api.AddFreeDimensionOverrideByName(options, "batch_size", w.batch));
  Ort::ThrowOnError(api.AddFreeDimensionOverrideByName(options, "sequence_length", w.length));
  return {env, (w.folder / (graph + ".onnx")).c_str(), options};
}

// The graph ends before the pooling, which is left out of its time.
void pool(const float* hidden, Index width, ModelWorkload& w) {
  for (Index sentence = 0; sentence < w.batch; ++sentence) {
    std::vector<double> sum(width);
    for (Index i = 0; i < w.length * width; ++i) sum[i % width] += *hidden++;
    const double norm = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0));
    for (const double value : sum) w.output.push_back(static_cast<float>(value / norm));
  }
}

void measure_minilm(const Case& spec, const std::string& graph, Ort::Session& session,
                    ModelWorkload& w) {
  std::vector<Index> ones(w.tokens.size(), 1);
  std::vector<Index> zeros(w.tokens.size(), 0);
  const Index width = session.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape().back();
  const Ort::AllocatorWithDefaultOptions allocator;
  const std::vector<Index> extents{w.batch, w.length, width};
  const auto hidden = Ort::Value::CreateTensor<float>(allocator, extents.data(), extents.size());

  Ort::IoBinding binding(session);
  for (const Tensor& input : {Tensor("input_ids", w.tokens.data(), {w.batch, w.length}),
                              Tensor("attention_mask", ones.data(), {w.batch, w.length}),
                              Tensor("token_type_ids", zeros.data(), {w.batch, w.length})}) {
    binding.BindInput(input.name.c_str(), input.value());
  }
  binding.BindOutput("last_hidden_state", hidden);
  const Ort::RunOptions options;
  const auto call = [&](Index) { session.Run(options, binding); };
  measure(spec, graph, w, call, [&] { pool(hidden.GetTensorData<float>(), width, w); });
}

// The graph takes its image channels-first, which is ONNX's own layout.
void measure_resnet(const Case& spec, Ort::Session session, ModelWorkload& w) {
  constexpr Index side = 224, classes = 1000;
  const std::vector<float> pixels = w.pixels();
  std::vector<float> planes(pixels.size());
  for (Index i = 0; i < w.length; ++i) planes[i % 3 * side * side + i / 3] = pixels[i];
  std::vector<float> logits(classes);
  Ort::IoBinding binding(session);
  binding.BindInput("image", Tensor("image", planes.data(), {1, 3, side, side}).value());
  binding.BindOutput("logits", Tensor("logits", logits.data(), {1, classes}).value());
  const Ort::RunOptions options;
  const auto call = [&](Index) { session.Run(options, binding); };
  measure(spec, "model", w, call, [&] { w.output = logits; });
}

void run(const Case& spec) {
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  env.DisableTelemetryEvents();
  ModelWorkload w(spec);
  if (spec.text("family") == "resnet") return measure_resnet(spec, open(env, spec, w, "model"), w);
  for (const char* graph : {"model", "fused", "fused-multi-head"}) {
    Ort::Session session = open(env, spec, w, graph);
    measure_minilm(spec, graph, session, w);
  }
}

}  // namespace
}  // namespace bench::onnx

int main() { return bench::serve(Ort::GetVersionString(), bench::onnx::run); }
