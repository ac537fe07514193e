// A call of `causal_conv1d` once it has been checked, and those checks.
#pragma once

#include "kdispatch/detail/recurrent/operands.hpp"
#include "kdispatch/detail/recurrent/slots.hpp"
#include "kdispatch/plan/causal_conv_plan.hpp"
#include "kdispatch/types/recurrent_options.hpp"

namespace kdispatch::detail {

struct CausalConv {
  CausalConvProblem problem{};
  Sequences sequences{};
  StateSlots slots{};
  /// These are [batch, tokens, channels]. A ragged batch has a stride of 0 along its first axis.
  View<const float, 3> x{};
  View<float, 3> y{};
  View<float, 3> state{};
  Matrix<const float> filter{};  ///< [taps, channels]
  Matrix<const float> bias{};    ///< optional
  Activator<float> activation{};

  bool has_strided_channels() const {
    return tokens_of(x, {}).col != 1 || tokens_of(y, {}).col != 1;
  }

  Matrix<float> state_of(Index slot) const { return tokens_of(state, {.batch = slot}); }
};

inline CausalConv checked_causal_conv(const View<const float, 3>& x,
                                      const View<const float, 2>& filter,
                                      const View<float, 3>& state, const View<float, 3>& y,
                                      const CausalConvOptions& options) {
  constexpr const char* op = "causal_conv1d";
  const auto [batch, tokens, channels] = x.extents();
  const Sequences sequences =
      checked_queries(op, "x", batch, tokens, options.q_lengths, options.q_offsets);
  const CausalConvProblem problem{sequences.count, sequences.all_tokens(), channels,
                                  filter.extent(1), options.dilation};
  check_problem(problem);
  check_extents(op, "filter", filter, {channels, problem.taps});
  check_extents(op, "state", state, {state.extent(0), problem.history(), channels});
  check_row_op(op, x, y);
  check_writable(op, "state", state);
  check_apart(op, "state", state, "x", x);
  check_apart(op, "state", state, "y", y);
  check_apart(op, "state", state, "bias", options.bias);
  const auto check_output = [&](const char* name, const View<float, 3>& output) {
    check_apart(op, name, output, "filter", filter);
    check_apart_from_lists(op, name, output, options);
  };
  check_output("y", y);
  check_output("state", state);
  return {problem,
          sequences,
          checked_slots(op, options, sequences.count, state.extent(0)),
          with_plain_strides(x),
          with_plain_strides(y),
          with_plain_strides(state),
          matrix_of(filter).transposed(),
          checked_columns(op, "bias", options.bias, "y", y, channels),
          checked_activator(op, activator_of<float>(options))};
}

}  // namespace kdispatch::detail
