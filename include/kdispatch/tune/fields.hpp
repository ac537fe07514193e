// The names of the fields of problems and choices. The tuning file, the command's shape reader and
// its generated header all go through these lists. Saved tuning files depend on the names and on
// the enumerators' words, so neither may change.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

using Words = std::span<const std::string_view>;

/// The ops' names, in the order of the alternatives of `TunableProblem`.
inline constexpr std::array<std::string_view, 3> tunable_op_names{"matmul", "sdpa", "conv2d"};

inline TunableProblem blank_problem(std::size_t op) {
  return std::array<TunableProblem, 3>{MatmulProblem{}, SdpaProblem{}, ConvProblem{}}.at(op);
}

constexpr Words words_for(ElementType) { return element_type_names; }
constexpr Words words_for(Layout) { return layout_names; }
constexpr Words words_for(Causal) { return causal_names; }
constexpr Words words_for(ImageLayout) { return image_layout_names; }
constexpr Words words_for(ConvWeightsForm) { return weights_form_names; }
constexpr Words words_for(Path) { return path_names; }
constexpr Words words_for(SpecializationTensorConfig) { return flow_names; }
constexpr Words words_for(TileSizeSelection) { return selection_names; }
constexpr Words words_for(UnitTiling) { return tiling_names; }
constexpr Words words_for(Isa) { return isa_names; }

// Each `for_each_field` calls `visit(name, field)` for a struct's fields, in their declared order.

void for_each_field(MatmulProblem& problem, const auto& visit) {
  visit("m", problem.m);
  visit("n", problem.n);
  visit("k", problem.k);
  visit("batch", problem.batch);
  visit("type", problem.type);
  visit("a", problem.a);
  visit("b", problem.b);
  visit("shared_b", problem.shared_b);
  visit("quantize_activations", problem.quantize_activations);
}

void for_each_field(SdpaProblem& problem, const auto& visit) {
  visit("batch", problem.batch);
  visit("heads", problem.heads);
  visit("kv_heads", problem.kv_heads);
  visit("queries", problem.queries);
  visit("keys", problem.keys);
  visit("head_dim", problem.head_dim);
  visit("value_dim", problem.value_dim);
  visit("causal", problem.causal);
  visit("window", problem.window);
}

void for_each_field(ConvProblem& problem, const auto& visit) {
  visit("batch", problem.batch);
  visit("in_channels", problem.in_channels);
  visit("out_channels", problem.out_channels);
  visit("image", problem.image);
  visit("filter", problem.filter);
  visit("stride", problem.stride);
  visit("padding", problem.padding);
  visit("dilation", problem.dilation);
  visit("groups", problem.groups);
  visit("layout", problem.layout);
  visit("weights", problem.weights);
}

void for_each_field(HeightWidth& size, const auto& visit) {
  visit("height", size.height);
  visit("width", size.width);
}

void for_each_field(Padding& padding, const auto& visit) {
  visit("top", padding.top);
  visit("left", padding.left);
  visit("bottom", padding.bottom);
  visit("right", padding.right);
}

void for_each_field(TunedChoice& choice, const auto& visit) {
  visit("path", choice.path);
  visit("threads", choice.threads);
  visit("tile", choice.tile);
  visit("load", choice.load);
  visit("unit", choice.unit);
}

void for_each_field(TileConfig& tile, const auto& visit) {
  visit("grid_x", tile.grid_x);
  visit("grid_y", tile.grid_y);
  visit("per_core_m", tile.per_core_m);
  visit("per_core_n", tile.per_core_n);
  visit("in0_block_w", tile.in0_block_w);
  visit("out_subblock_h", tile.out_subblock_h);
  visit("out_subblock_w", tile.out_subblock_w);
}

void for_each_field(LoadSpecializationConfig& load, const auto& visit) {
  visit("lhs", load.lhs);
  visit("rhs", load.rhs);
}

void for_each_field(UnitStrategy& unit, const auto& visit) {
  visit("is_fixed", unit.is_fixed);
  visit("selection", unit.selection);
  visit("tiling", unit.tiling);
}

void for_each_field(KernelConfig& kernel, const auto& visit) {
  visit("neon_seq_threshold", kernel.neon_seq_threshold);
  visit("par_grain", kernel.par_grain);
  visit("par_threshold", kernel.par_threshold);
  visit("fuse_attn_threshold", kernel.fuse_attn_threshold);
}

}  // namespace kdispatch::detail
