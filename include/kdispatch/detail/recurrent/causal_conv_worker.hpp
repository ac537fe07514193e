// The driver of `causal_conv1d`. The kernel reads the tokens where they lie. Only the first few,
// which also need the state, and tokens whose channels are not contiguous, pass through scratch.
#pragma once

#include <algorithm>

#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/recurrent/causal_conv.hpp"

namespace kdispatch::detail {

/// One worker's scratch and loops.
class CausalConvWorker {
 public:
  CausalConvWorker(Carver& carver, const CausalConv& conv, const CausalConvPlan& plan,
                   CausalConvKernel<float> kernel, ConvertKernel<float> copy)
      : conv_(conv),
        kernel_(kernel),
        copy_(copy),
        history_(conv.problem.history()),
        staged_tokens_(conv.has_strided_channels() ? std::max<Index>(history_, 32) : 0),
        filter_(carve_matrix(carver, conv.problem.taps, plan.channels_at_once)),
        bias_(carve_matrix(carver, 1, plan.channels_at_once)),
        first_inputs_(carve_matrix(carver, 2 * history_, plan.channels_at_once)),
        inputs_(carve_matrix(carver, 2 * staged_tokens_, plan.channels_at_once)),
        outputs_(carve_matrix(carver, staged_tokens_, plan.channels_at_once)) {}

  void run(Range sequences, Range channels) const {
    const Index cols = channels.size();
    const CausalConvBlock<float> block{
        .channels = cols,
        .taps = conv_.problem.taps,
        .dilation = conv_.problem.dilation,
        .filter =
            contiguous(conv_.filter.from(0, channels.begin), filter_, conv_.problem.taps, cols),
        .bias = conv_.bias.data != nullptr
                    ? contiguous(conv_.bias.from(0, channels.begin), bias_, 1, cols).data
                    : bias_.data,
        .activation = conv_.activation};
    if (conv_.bias.data == nullptr) set_to_zero(bias_, 1, cols);
    for (Index b = sequences.begin; b < sequences.end; ++b)
      run_sequence(conv_.sequences[b], channels.begin, block);
  }

 private:
  /// Returns the matrix, or a copy in `scratch` if its rows are not contiguous.
  Matrix<const float> contiguous(Matrix<const float> matrix, Matrix<float> scratch, Index rows,
                                 Index cols) const {
    if (matrix.col == 1) return matrix;
    copy_(matrix, scratch, rows, cols);
    return scratch;
  }

  /// The output may replace the input. So the new state is saved first, and the tokens go from last
  /// to first.
  void run_sequence(const Sequence& sequence, Index channel, CausalConvBlock<float> block) const {
    const Index cols = block.channels;
    const Index tokens = sequence.queries;
    const Matrix<const float> x = tokens_of(conv_.x, sequence).from(0, channel);
    const Matrix<float> y = tokens_of(conv_.y, sequence).from(0, channel);
    const Index first = std::min(tokens, history_);  // the tokens that read the old state
    if (history_ > 0) {
      const auto state_of = [&](Index slot) { return conv_.state_of(slot).from(0, channel); };
      load_state(copy_, conv_.slots.read(sequence.batch), state_of, first_inputs_, history_, cols);
      if (first > 0) copy_(x, first_inputs_.from(history_, 0), first, cols);
      const Matrix<const float> last =
          tokens > history_ ? x.from(tokens - history_, 0) : first_inputs_.from(tokens, 0);
      if (const Index written = conv_.slots.written(sequence.batch); written >= 0)
        copy_(last, state_of(written), history_, cols);
    }
    const auto convolve = [&](Range some, Matrix<const float> inputs) {
      block.tokens = some.size();
      block.x = inputs;
      block.y = y.col == 1 ? y.from(some.begin, 0) : outputs_;
      kernel_(block);
      if (y.col != 1) copy_(outputs_, y.from(some.begin, 0), some.size(), cols);
    };
    const Index step = staged_tokens_ > 0 ? staged_tokens_ : tokens;
    for (Index end = tokens; end > first; end -= step) {
      const Range some{std::max(end - step, first), end};
      convolve(some,
               contiguous(x.from(some.begin - history_, 0), inputs_, history_ + some.size(), cols));
    }
    if (first > 0) convolve({0, first}, first_inputs_);
    if (sequence.padded_queries > tokens)
      set_to_zero(y.from(tokens, 0), sequence.padded_queries - tokens, cols);
  }

  const CausalConv& conv_;
  CausalConvKernel<float> kernel_;
  ConvertKernel<float> copy_;
  Index history_;
  Index staged_tokens_;
  Matrix<float> filter_;
  Matrix<float> bias_;
  Matrix<float> first_inputs_;  ///< the old state, and then as many tokens
  Matrix<float> inputs_;
  Matrix<float> outputs_;
};

}  // namespace kdispatch::detail
