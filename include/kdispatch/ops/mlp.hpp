// The feed-forward half of a transformer's layer.
#pragma once

#include <cstdint>
#include <span>

#include "kdispatch/detail/blocks/experts.hpp"
#include "kdispatch/ops/dispatcher.hpp"
#include "kdispatch/ops/weights.hpp"
#include "kdispatch/types/mlp_options.hpp"
#include "kdispatch/types/optional_view.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// The weights and biases of one gated MLP, or of one expert. The biases are the caller's memory.
struct GatedMlp {
  Weights gate;                                                   ///< [inputs, inner]
  Weights up;                                                     ///< [inputs, inner]
  Weights down;                                                   ///< [inner, outputs]
  OptionalView<const float, 1, detail::named::bias> gate_bias{};  ///< [inner]
  OptionalView<const float, 1, detail::named::bias> up_bias{};    ///< [inner]
  OptionalView<const float, 1, detail::named::bias> down_bias{};  ///< [outputs]
};

/// The same for an MLP without a gate, as in BERT, Whisper and Nemotron.
struct UngatedMlp {
  Weights up;                                                     ///< [inputs, inner]
  Weights down;                                                   ///< [inner, outputs]
  OptionalView<const float, 1, detail::named::bias> up_bias{};    ///< [inner]
  OptionalView<const float, 1, detail::named::bias> down_bias{};  ///< [outputs]
};

/// y = (activation(x * gate) .* (x * up)) * down + beta * y, for x [rows, inputs] and y [rows,
/// outputs], or batches of them. `y` may be exactly `x`.
template <detail::AnyDispatcher D, detail::InputOf<float> X, std::size_t Rank>
void gated_mlp(const D& dispatcher, const View<X, Rank>& x, const GatedMlp& mlp,
               const View<float, Rank>& y, const GatedMlpOptions& options = {}) {
  static_assert(Rank == 2 || Rank == 3, "kdispatch: gated_mlp takes views of rank 2 or 3");
  detail::run_gated_mlp(detail::Call(dispatcher), View<const float, Rank>(x), mlp, y, options);
}

/// `gated_mlp` with the default dispatcher.
template <detail::InputOf<float> X, std::size_t Rank>
void gated_mlp(const View<X, Rank>& x, const GatedMlp& mlp, const View<float, Rank>& y,
               const GatedMlpOptions& options = {}) {
  gated_mlp(Dispatcher<>{}, x, mlp, y, options);
}

/// y = activation(x * up) * down + beta * y, with x and y as in `gated_mlp`.
template <detail::AnyDispatcher D, detail::InputOf<float> X, std::size_t Rank>
void ungated_mlp(const D& dispatcher, const View<X, Rank>& x, const UngatedMlp& mlp,
                 const View<float, Rank>& y, const GatedMlpOptions& options = {}) {
  static_assert(Rank == 2 || Rank == 3, "kdispatch: ungated_mlp takes views of rank 2 or 3");
  detail::run_gated_mlp(detail::Call(dispatcher), View<const float, Rank>(x), mlp, y, options);
}

/// `ungated_mlp` with the default dispatcher.
template <detail::InputOf<float> X, std::size_t Rank>
void ungated_mlp(const View<X, Rank>& x, const UngatedMlp& mlp, const View<float, Rank>& y,
                 const GatedMlpOptions& options = {}) {
  ungated_mlp(Dispatcher<>{}, x, mlp, y, options);
}

/// y[t] = the sum over s, in that order, of shares[t, s] * experts[chosen[t, s]](x[t]), plus
/// beta * y[t]. The shares are used as they are given. An expert of -1 skips that slot.
/// `y` may be exactly `x`.
///
///     x               [tokens, inputs]
///     chosen, shares  [tokens, slots]
///     y               [tokens, outputs]
template <detail::AnyDispatcher D>
void mixture_of_experts(const D& dispatcher, const View<const float, 2>& x,
                        std::span<const GatedMlp> experts,
                        const View<const std::int64_t, 2>& chosen,
                        const View<const float, 2>& shares, const View<float, 2>& y,
                        const GatedMlpOptions& options = {}) {
  detail::run_experts(detail::Call(dispatcher), x, experts, {chosen, shares}, y, options);
}

/// `mixture_of_experts` with the default dispatcher.
template <detail::DefaultDispatcher D = Dispatcher<>>
void mixture_of_experts(const View<const float, 2>& x, std::span<const GatedMlp> experts,
                        const View<const std::int64_t, 2>& chosen,
                        const View<const float, 2>& shares, const View<float, 2>& y,
                        const GatedMlpOptions& options = {}) {
  mixture_of_experts(D{}, x, experts, chosen, shares, y, options);
}

/// `mixture_of_experts` for experts without a gate, such as a vector or a span of `UngatedMlp`.
template <detail::AnyDispatcher D, detail::ConstFitsSpanOf<UngatedMlp> Experts>
void mixture_of_experts(const D& dispatcher, const View<const float, 2>& x, const Experts& experts,
                        const View<const std::int64_t, 2>& chosen,
                        const View<const float, 2>& shares, const View<float, 2>& y,
                        const GatedMlpOptions& options = {}) {
  detail::run_experts(detail::Call(dispatcher), x, std::span<const UngatedMlp>(experts),
                      {chosen, shares}, y, options);
}

/// `mixture_of_experts` for experts without a gate, with the default dispatcher.
template <detail::ConstFitsSpanOf<UngatedMlp> Experts, detail::DefaultDispatcher D = Dispatcher<>>
void mixture_of_experts(const View<const float, 2>& x, const Experts& experts,
                        const View<const std::int64_t, 2>& chosen,
                        const View<const float, 2>& shares, const View<float, 2>& y,
                        const GatedMlpOptions& options = {}) {
  mixture_of_experts(D{}, x, experts, chosen, shares, y, options);
}

}  // namespace kdispatch
