// The problems that the tuner takes.
#pragma once

#include <variant>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

inline constexpr double most_tuned_bytes = 0x1p31;
inline constexpr double most_tuned_multiply_adds = 0x1p39;

struct ProblemSize {
  double bytes;
  double multiply_adds;
};

inline ProblemSize size_of(const MatmulProblem& p) {
  const double bytes = volume(accumulator_bytes(p.type), p.m) * (volume(p.k) + volume(p.n)) +
                       volume(p.k, p.n, bits_of(p.type)) / 8;
  return {volume(p.batch) * bytes, volume(p.batch, p.m, p.n, p.k)};
}

/// A causal mask hides about half of a square of scores.
inline ProblemSize size_of(const SdpaProblem& p) {
  const double width = volume(p.head_dim) + volume(p.value_dim);
  const double hidden = p.causal == Causal::None ? 0 : volume(std::min(p.queries, p.keys)) / 2;
  const double keys =
      std::min(volume(p.keys) - hidden, p.window > 0 ? volume(p.window) : volume(p.keys));
  return {4 * width * (volume(p.batch, p.heads, p.queries) + volume(p.batch, p.kv_heads, p.keys)),
          width * keys * volume(p.batch, p.heads, p.queries)};
}

inline ProblemSize size_of(const ConvProblem& p) {
  const Sliding sliding = sliding_of(p);
  const double pixels = volume(p.batch, sliding.rows.output, sliding.cols.output);
  const double weights =
      volume(p.out_channels, p.in_channels / p.groups, p.filter.height, p.filter.width);
  return {4 * (volume(p.batch, p.in_channels, p.image.height, p.image.width) +
               pixels * volume(p.out_channels) + weights),
          pixels * weights};
}

inline ProblemSize size_of(const TunableProblem& problem) {
  return std::visit([](const auto& one) { return size_of(one); }, problem);
}

/// The problem as a call would state it, since a table needs an exact match.
inline TunableProblem as_called(TunableProblem problem) {
  if (auto* const p = std::get_if<MatmulProblem>(&problem)) {
    if (is_quantized(p->type)) p->b = Layout::Packed;
    p->quantize_activations &= may_round_activations(p->type);
    p->shared_b = p->batch > 1 && (p->shared_b || p->b == Layout::Packed);
  }
  if (auto* const p = std::get_if<ConvProblem>(&problem)) {
    if (p->weights == ConvWeightsForm::PackedWithWinograd && !suits_winograd(*p))
      p->weights = ConvWeightsForm::Packed;
  }
  return problem;
}

/// For i8, a deeper k could overflow the sums.
inline bool is_too_large(const TunableProblem& problem) {
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  const ProblemSize size = size_of(problem);
  return size.bytes > most_tuned_bytes || size.multiply_adds > most_tuned_multiply_adds ||
         (p != nullptr && p->type == ElementType::I8 && p->k > 65793);
}

/// Measuring those would compile the kernels of all of GGUF's formats into each file that tunes.
inline bool has_gguf_weights(const TunableProblem& problem) {
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  return p != nullptr && is_gguf(p->type);
}

inline void check_measurable(const TunableProblem& problem) {
  if (has_gguf_weights(problem)) fail("tune: GGUF's formats are not tuned, in ", problem);
  if (is_too_large(problem)) {
    fail("tune: ", problem,
         " is too large: the limits are 2 GiB of operands, 2^39 multiply-adds, and for i8 a k of "
         "65793");
  }
}

/// Throws unless the problem could be run, is not empty, and is within the limits. A list may name
/// larger weights of low precision, or GGUF's, which are then left out.
inline void check_tunable(const TunableProblem& problem) {
  check_entry({problem});
  if (const auto* const p = std::get_if<SdpaProblem>(&problem)) {
    if (p->kv_heads == 0 || p->heads % p->kv_heads != 0)
      fail("tune: kv_heads does not divide heads, in ", problem);
    if (p->window > 0 && p->causal == Causal::None)
      fail("tune: a window needs causal, in ", problem);
  }
  if (const auto* const p = std::get_if<MatmulProblem>(&problem);
      p != nullptr && p->a == Layout::Packed) {
    fail("tune: only b can be packed, in ", problem);
  }
  if (size_of(problem).multiply_adds == 0) fail("tune: there is nothing to compute in ", problem);
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  if (p == nullptr || !is_low_precision(p->type)) check_measurable(problem);
}

}  // namespace kdispatch::detail
