// Reads the MLPs and the experts of a layer, which each family names and stacks in its own way.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "generate/feed_forward.hpp"
#include "generate/tensors.hpp"

namespace examples::generate {

/// What a folder calls the tensors of an MLP, or of a stack of them. An empty name is never used.
struct MlpNames {
  std::string gate, up, gate_and_up, down;

  static MlpNames apart(const std::string& module) {
    return {module + "gate_proj.weight", module + "up_proj.weight", "",
            module + "down_proj.weight"};
  }
  static MlpNames of_granite(const std::string& module) {
    return {"", "", module + "input_linear.weight", module + "output_linear.weight"};
  }
};

/// `ending` follows the names of the parts in a GGUF file, which may hold gate and up either apart
/// or in one tensor. `first` is the shape of the gate.
inline std::vector<kd::GatedMlp> read_mlps(Tensors& tensors, const Name& prefix,
                                           const MlpNames& names, const std::string& ending,
                                           Stack first) {
  const auto name = [&](const std::string& in_folder, const std::string& part) {
    return prefix + Name{in_folder, "ffn_" + part + ending + ".weight"};
  };
  const Name both = name(names.gate_and_up, "gate_up");
  const bool is_joined = tensors.is_gguf() ? tensors.has(both) : names.gate.empty();
  first.parts = is_joined ? 2 : 1;
  const auto gates = tensors.matrices(is_joined ? both : name(names.gate, "gate"), first);
  const auto ups = is_joined ? gates : tensors.matrices(name(names.up, "up"), first);
  const auto downs =
      tensors.matrices(name(names.down, "down"), {first.inputs, first.outputs, 1, first.experts});
  std::vector<kd::GatedMlp> mlps;
  mlps.reserve(downs.size());
  for (std::size_t i = 0; i < downs.size(); ++i)
    mlps.push_back({gates[first.parts * i], ups[first.parts * (i + 1) - 1], downs[i]});
  return mlps;
}

/// Qwen's folders hold the experts either in a stack or one by one.
inline std::vector<kd::GatedMlp> read_experts(Tensors& tensors, const Name& prefix,
                                              const Settings& model, bool is_granite) {
  const MlpNames stacked =
      is_granite ? MlpNames::of_granite("block_sparse_moe.")
                 : MlpNames{"", "", "mlp.experts.gate_up_proj", "mlp.experts.down_proj"};
  if (tensors.is_gguf() || !tensors.has(prefix + Name{"mlp.experts.0.up_proj.weight", ""}))
    return read_mlps(tensors, prefix, stacked, "_exps",
                     {model.inner_width, model.width, 1, model.experts});
  std::vector<kd::GatedMlp> experts;
  while (std::ssize(experts) < model.experts) {
    const auto names = MlpNames::apart("mlp.experts." + std::to_string(experts.size()) + ".");
    experts.push_back(read_mlps(tensors, prefix, names, "", {model.inner_width, model.width})[0]);
  }
  return experts;
}

inline FeedForward read_feed_forward(Tensors& tensors, const Name& prefix, const Settings& model,
                                     bool is_granite) {
  FeedForward layer;
  const auto read_mlp = [&](const char* module, const char* ending, std::int64_t inner) {
    const auto names = is_granite ? MlpNames::of_granite("shared_mlp.") : MlpNames::apart(module);
    layer.mlp = read_mlps(tensors, prefix, names, ending, {inner, model.width})[0];
  };
  if (model.experts == 0) {
    read_mlp("mlp.", "", model.inner_width);
    return layer;
  }
  // The errors of a router change which experts run.
  const Name router{is_granite ? "block_sparse_moe.router.layer.weight" : "mlp.gate.weight",
                    "ffn_gate_inp.weight"};
  layer.router = tensors.matrix(
      prefix + router, {.outputs = model.experts, .inputs = model.width, .is_exact = true});
  layer.experts = read_experts(tensors, prefix, model, is_granite);
  if (model.shared_inner_width == 0) return layer;
  read_mlp("mlp.shared_expert.", "_shexp", model.shared_inner_width);
  if (!is_granite) {
    layer.mlp_share =
        tensors.matrix(prefix + Name{"mlp.shared_expert_gate.weight", "ffn_gate_inp_shexp.weight"},
                       {.outputs = 1, .inputs = model.width, .is_exact = true});
  }
  return layer;
}

}  // namespace examples::generate
