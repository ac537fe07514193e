#include "differential/problem.hpp"

#include <cfenv>
#include <map>

#include "differential/attention.hpp"
#include "differential/caches.hpp"
#include "differential/conv.hpp"
#include "differential/images.hpp"
#include "differential/matmul.hpp"
#include "differential/mlp.hpp"
#include "differential/narrow_matmul.hpp"
#include "differential/pool.hpp"
#include "differential/recurrent.hpp"
#include "differential/rows.hpp"
#include "differential/storage.hpp"
#include "differential/top_k.hpp"
#include "differential/weights_matmul.hpp"
#include "support/configs.hpp"

namespace differential {
namespace {

using Drawer = Problem (*)(Draw&);

template <Drawer Single, Drawer Double>
Problem either_precision(Draw& draw) {
  return draw.random.one_in(3) ? Double(draw) : Single(draw);
}

template <kd::OpKind Kind>
constexpr Drawer arithmetic =
    either_precision<draw_arithmetic<float, Kind>, draw_arithmetic<double, Kind>>;

/// A new dispatcher with another config would lack this one's pool.
void make_fast(kd::RuntimeDispatcher& dispatcher) {
  const_cast<kd::Config&>(dispatcher.config()).precision = kd::Precision::Fast;
}

Problem draw_fast(Draw& draw, Drawer drawer) {
  draw.precision = kd::Precision::Fast;
  Problem problem = drawer(draw);
  problem.name = "fast " + problem.name;
  problem.precision = draw.precision;
  problem.call_on = [call = problem.call_on](const kd::RuntimeDispatcher& on) {
    kd::RuntimeDispatcher copy = on;
    make_fast(copy);
    call(copy);
  };
  return problem;
}

template <Drawer Op>
Problem fast(Draw& draw) {
  return draw_fast(draw, Op);
}

const std::map<std::string_view, Drawer> drawers{
    {"activate", either_precision<draw_activate<float>, draw_activate<double>>},
    {"add", arithmetic<kd::OpKind::Add>},
    {"append_to_cache", draw_append},
    {"attention_block", draw_attention_block},
    {"average_pool2d", draw_pool<true>},
    {"causal_conv1d", draw_causal_conv},
    {"conv2d", draw_conv},
    {"conv2d_quantized", draw_quantized_conv},
    {"conv_transpose2d", draw_conv_transpose},
    {"convert", draw_any_convert},
    {"copy", draw_any_copy},
    {"divide", arithmetic<kd::OpKind::Divide>},
    {"fast_conv2d", fast<draw_conv>},
    {"fast_conv_transpose2d", fast<draw_conv_transpose>},
    {"fast_gated_mlp", fast<draw_gated_mlp>},
    {"fast_matmul", fast<draw_matmul<float>>},
    {"fast_matmul_weights", fast<draw_weights_matmul>},
    {"fast_mixture_of_experts", fast<draw_experts>},
    {"fast_sdpa", fast<draw_sdpa>},
    {"gated_mlp", draw_gated_mlp},
    {"gather_rows", draw_any_gather},
    {"group_norm", draw_group_norm},
    {"l2_norm", either_precision<draw_l2_norm<float>, draw_l2_norm<double>>},
    {"layer_norm", either_precision<draw_layer_norm<float>, draw_layer_norm<double>>},
    {"linear_attention", draw_linear_attention},
    {"matmul", either_precision<draw_matmul<float>, draw_matmul<double>>},
    {"matmul_half", draw_any_half_matmul},
    {"matmul_integer", draw_any_integer_matmul},
    {"matmul_of_rank_4", draw_matmul_of_rank_4},
    {"matmul_quantized", draw_quantized_matmul},
    {"matmul_weights", draw_weights_matmul},
    {"max_pool2d", draw_pool<false>},
    {"merge_attention", draw_merge},
    {"mixture_of_experts", draw_experts},
    {"multiply", arithmetic<kd::OpKind::Multiply>},
    {"quantize_rows", draw_quantize_rows},
    {"reduce", either_precision<draw_reduce<float>, draw_reduce<double>>},
    {"resize2d", draw_resize},
    {"rms_norm", either_precision<draw_rms_norm<float>, draw_rms_norm<double>>},
    {"rope", draw_rope},
    {"sdpa", draw_sdpa},
    {"softmax", either_precision<draw_softmax<float>, draw_softmax<double>>},
    {"subtract", arithmetic<kd::OpKind::Subtract>},
    {"top_k", either_precision<draw_top_k<float>, draw_top_k<double>>}};

/// Over 1 if `found` is wrong.
double error_ratio(double found, double expected, double bound) {
  if (found == expected || (std::isnan(found) && std::isnan(expected))) return 0;
  const double ratio = std::abs(found - expected) / bound;
  return std::isnan(ratio) || std::isinf(bound) ? infinity : ratio;
}

/// A value counts as 0 if it is a millionth both of 1 and of its output's largest, as far down the
/// tail of a sigmoid, or so near the denormals that some instructions may flush it.
double share_passing_zero_in(const Output& output) {
  const double negligible =
      std::max(1e-6 * std::min(largest_magnitude(output.expected), 1.0), 0x1p-100);
  double counted = 0;
  double passing = 0;
  for (std::size_t i = 0; i < output.expected.size(); ++i) {
    const double expected = output.expected[i];
    if (!std::isfinite(expected) || std::abs(expected) <= negligible) continue;
    ++counted;
    if (error_ratio(0, expected, output.bound.at(i)) <= 1) ++passing;
  }
  return passing / std::max(counted, 1.0);
}

}  // namespace

void Problem::reset() const {
  for (const Output& output : outputs) output.reset();
}

Verdict Problem::judge() const {
  Verdict verdict;
  for (const Output& output : outputs) {
    const Values found = output.read();
    double squared_errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (std::isnan(found[i]) && !output.may_be_nan.empty() && output.may_be_nan[i]) continue;
      const double ratio = error_ratio(found[i], output.expected.at(i), output.bound.at(i));
      if (ratio > 1 && verdict.fault.empty()) {
        verdict.fault = text("element ", i, " is ", found[i], ", expected ", output.expected[i],
                             " within ", output.bound[i]);
      }
      verdict.worst_ratio = std::max(verdict.worst_ratio, ratio);
      if (!std::isfinite(found[i])) continue;
      squared_errors += (found[i] - output.expected[i]) * (found[i] - output.expected[i]);
      squares += found[i] * found[i];
    }
    verdict.looks_rounded =
        verdict.looks_rounded || std::sqrt(squared_errors) > 5e-6 * std::sqrt(squares);
  }
  for (const auto& untouched : gaps_untouched) {
    if (!untouched()) verdict.fault = "a gap was written";
  }
  return verdict;
}

double Problem::share_passing_zero() const {
  double most = 0;
  for (const Output& output : outputs) most = std::max(most, share_passing_zero_in(output));
  return most;
}

void Problem::call(const kd::Config& config) const { call_on(kd::RuntimeDispatcher{config}); }

Verdict Problem::run(const kd::Config& config) const {
  return run_on(kd::RuntimeDispatcher{config});
}

Verdict Problem::run_on(const kd::RuntimeDispatcher& dispatcher) const {
  reset();
  std::feclearexcept(FE_ALL_EXCEPT);
  try {
    call_on(dispatcher);
  } catch (const kd::Error& error) {
    return {error.what()};
  }
  const int raised = std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  if (raised != 0 && !may_raise_flags) return {text("it raised the floating-point flags ", raised)};
  return judge();
}

std::vector<std::string_view> op_names() {
  std::vector<std::string_view> names;
  names.reserve(drawers.size());
  for (const auto& [name, drawer] : drawers) names.push_back(name);
  return names;
}

Problem draw_problem(Random& random, std::string_view op, Flavour flavour) {
  Draw draw(random, flavour);
  return drawers.at(op)(draw);
}

kd::Config draw_config(Random& random) {
  using enum kd::Path;
  kd::Config config{.path = random.among({Auto, Auto, Auto, Simd, Tiled, Tiled, Blas, Common})};
  if (config.path == Blas && !KDISPATCH_WITH_BLAS) config.path = Auto;
  config.reproducible = config.path != Blas && random.one_in(4);
  config.max_threads = random.among({0, 0, 1, 3});
  if (random.one_in(2)) config.kernel.par_threshold = 0;
  if (random.one_in(4)) config.kernel.neon_seq_threshold = random.among({0, 1000});
  if (random.one_in(2)) config.kernel.fuse_attn_threshold = random.among({0, 1000});
  if (random.one_in(3)) config.tile = random_tiles(random);
  if (random.one_in(3)) config.load = random.among(load_combinations);
  if (random.one_in(4)) {
    config.unit = kd::UnitStrategy::fixed(random.among(kd::unit_tilings));
  } else if (random.one_in(3)) {
    config.unit = kd::UnitStrategy::inferred(kd::TileSizeSelection::MinTileSize);
  }
  return config;
}

}  // namespace differential
