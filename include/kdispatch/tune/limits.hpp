// Which problems the tuner accepts, and how large each is. The limits keep a mistyped shape from
// taking all of the machine's memory, or hours.
#pragma once

#include <variant>

#include "kdispatch/plan/tuning_entry.hpp"

namespace kdispatch::detail {

inline constexpr double max_tuned_bytes = 0x1p31;
inline constexpr double max_tuned_multiply_adds = 0x1p39;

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
  const double keys = std::min(volume(p.keys) - hidden, volume(keys_in_window(p)));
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

/// The problem as a real call would describe it. A table finds only an exact match, so an entry
/// must, for example, say that quantized weights are packed.
inline TunableProblem as_called(TunableProblem problem) {
  if (auto* const p = std::get_if<MatmulProblem>(&problem)) {
    if (is_quantized(p->type) && p->type != ElementType::Q16) p->b = Layout::Packed;
    p->quantize_activations &= may_round_activations(p->type);
    p->shared_b = p->batch > 1 && (p->shared_b || p->b == Layout::Packed);
  }
  if (auto* const p = std::get_if<ConvProblem>(&problem)) {
    if (p->weights == ConvWeightsForm::PackedWithWinograd && !suits_winograd(*p))
      p->weights = ConvWeightsForm::Packed;
  }
  return problem;
}

/// True if the problem exceeds the limits. For i8, a larger k could overflow the 32-bit sums.
inline bool is_too_large(const TunableProblem& problem) {
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  const ProblemSize size = size_of(problem);
  return size.bytes > max_tuned_bytes || size.multiply_adds > max_tuned_multiply_adds ||
         (p != nullptr && p->type == ElementType::I8 && p->k > 65793);
}

inline void check_not_too_large(const TunableProblem& problem) {
  if (is_too_large(problem)) {
    fail("tune: ", problem,
         " is too large: the limits are 2 GiB of operands, 2^39 multiply-adds, and for i8 a k of "
         "65793");
  }
}

/// Throws unless a tuning file may hold the problem: it must be well formed, not empty, and within
/// the limits. Low-precision weights may exceed the limits, since a real model's log can name such
/// a layer. The command reports it and goes on.
inline void check_storable(const TunableProblem& problem) {
  check_entry({problem});
  if (const auto* const p = std::get_if<SdpaProblem>(&problem)) {
    if (p->kv_heads == 0 || p->heads % p->kv_heads != 0)
      fail("tune: kv_heads does not divide heads, in ", problem);
  }
  if (const auto* const p = std::get_if<MatmulProblem>(&problem);
      p != nullptr && p->a == Layout::Packed) {
    fail("tune: only b can be packed, in ", problem);
  }
  if (size_of(problem).multiply_adds == 0) fail("tune: there is nothing to compute in ", problem);
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  if (p == nullptr || !is_low_precision(p->type)) check_not_too_large(problem);
}

/// The number that k must be a multiple of. GGUF's formats have no partial blocks.
constexpr Index k_multiple(ElementType type) {
  return is_gguf(type) ? format_of(type).blocks.size : 1;
}

/// `check_storable`, and also throws if no weights of the problem's shape can exist. A tuning file
/// with such an entry still opens, because no call ever finds that entry.
inline void check_tunable(const TunableProblem& problem) {
  check_storable(problem);
  const auto* const p = std::get_if<MatmulProblem>(&problem);
  if (p != nullptr && p->k % k_multiple(p->type) != 0) {
    fail("tune: k is ", p->k, ", expected whole blocks of ", p->type, ", a multiple of ",
         k_multiple(p->type), ", in ", problem);
  }
}

}  // namespace kdispatch::detail
