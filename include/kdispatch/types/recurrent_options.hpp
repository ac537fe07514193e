// The options of the ops that carry a state from one token to the next.
#pragma once

#include <cstdint>
#include <optional>

#include "kdispatch/types/activation.hpp"
#include "kdispatch/types/optional_view.hpp"

namespace kdispatch {

/// The options of `linear_attention`.
struct LinearAttentionOptions {
  /// [batch, heads of V, tokens, 1 or key dim], where an extent of 1 broadcasts: the logarithm of
  /// the factor by which the state, or each of its rows, decays. It is at most 0, and may be -inf.
  OptionalView<const float, 4, detail::named::decay> decay{};
  /// [batch, heads of V, tokens], where an extent of 1 broadcasts. It turns on the delta rule.
  OptionalView<const float, 3, detail::named::beta> beta{};
  /// Multiplies the output. It is 1 / sqrt(key dim) unless given.
  std::optional<float> scale{};
  /// First divides each q and each k by sqrt(the sum of its squares + 1e-6).
  bool normalize = false;
  /// Where one operand has fewer heads than another, head h reads its head h % count, and not its
  /// head h / ratio.
  bool interleaved_heads = false;
  /// [batch]: the real tokens of each sequence. The rest give zeros, and leave the state alone.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  /// [batch + 1]: where each sequence starts, if the tokens lie one sequence after another. The
  /// operands then have a batch of 1.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
  /// [batch]: the slot of the state that each sequence starts from, or -1 for zeros. By default,
  /// sequence b reads slot b.
  OptionalView<const std::int64_t, 1, detail::named::read_or_write_slots> read_slots{};
  /// [batch]: the slot that takes each sequence's new state, or -1 for none. By default it is the
  /// slot that the sequence read.
  OptionalView<const std::int64_t, 1, detail::named::read_or_write_slots> write_slots{};
};

/// The options of `causal_conv1d`.
struct CausalConvOptions {
  /// One value for each channel.
  OptionalView<const float, 1, detail::named::bias> bias{};
  /// The distance between the tokens that neighbouring taps read.
  Index dilation = 1;
  /// Applied after the bias.
  Activation activation = Activation::None;
  /// The slope of `LeakyRelu` below 0.
  float negative_slope = detail::usual_negative_slope<float>;
  /// [batch]: the real tokens of each sequence. The rest give zeros, and leave the state alone.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_lengths{};
  /// [batch + 1]: where each sequence starts, if the tokens lie one sequence after another. The
  /// operands then have a batch of 1.
  OptionalView<const std::int64_t, 1, detail::named::lengths_or_offsets> q_offsets{};
  /// [batch]: the slot of the state that each sequence starts from, or -1 for zeros. By default,
  /// sequence b reads slot b.
  OptionalView<const std::int64_t, 1, detail::named::read_or_write_slots> read_slots{};
  /// [batch]: the slot that takes each sequence's new state, or -1 for none. By default it is the
  /// slot that the sequence read.
  OptionalView<const std::int64_t, 1, detail::named::read_or_write_slots> write_slots{};
};

}  // namespace kdispatch
