// Linear attention by its definition, in double precision, with the error bound of
// docs/recurrent.md.
#pragma once

#include <algorithm>
#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <optional>

#include "support/tensor.hpp"

namespace support {

/// One sequence of a call with lengths, offsets and slots.
struct RecurrentSequence {
  template <class Options>
  RecurrentSequence(const Options& options, Index index, Index all_tokens)
      : batch(options.q_offsets ? 0 : index),
        first(options.q_offsets ? (*options.q_offsets)(index) : 0),
        tokens(options.q_offsets   ? (*options.q_offsets)(index + 1) - first
               : options.q_lengths ? (*options.q_lengths)(index)
                                   : all_tokens),
        read(options.read_slots ? (*options.read_slots)(index) : index),
        written(options.write_slots ? (*options.write_slots)(index) : read) {}

  Index batch, first, tokens, read, written;
};

template <class Options>
Index count_sequences(const Options& options, Index batch) {
  return options.q_offsets ? options.q_offsets->size() - 1 : batch;
}

struct LinearAttentionCall {
  kdispatch::View<float, 4> q, k, v, state, out;
  kdispatch::LinearAttentionOptions options;

  template <class Dispatcher>
  void operator()(const Dispatcher& on) const {
    kdispatch::linear_attention(on, q, k, v, state, out, options);
  }
};

/// What a call must leave in its output and its state.
class LinearAttentionReference {
 public:
  explicit LinearAttentionReference(const LinearAttentionCall& call)
      : out(call.out.size()),
        out_bound(out),
        state(values_of(call.state)),
        state_bound(state.size()),
        call_(call),
        dim_(call.k.extent(3)) {
    for (Index index = 0; index < count_sequences(call.options, call.q.extent(0)); ++index) {
      for (Index head = 0; head < call.v.extent(1); ++head)
        run_head({call.options, index, call.q.extent(2)}, head);
    }
  }

  Values out, out_bound, state, state_bound;

 private:
  /// One column of one head's state, and a bound on the norm of its error.
  struct Column {
    Values values;
    double error = 0;
    double largest_norm = 0;
  };

  static double dot(const Values& a, const Values& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }
  static double norm(const Values& x) { return std::sqrt(dot(x, x)); }

  Index paired(Index head, Index of, Index count) const {
    return call_.options.interleaved_heads ? head % count : head / (of / count);
  }

  Values row(const kdispatch::View<float, 4>& from, Index batch, Index head, Index token) const {
    Values values = values_of(from.select(0, batch).select(0, head).select(0, token));
    const double divisor = call_.options.normalize ? std::sqrt(dot(values, values) + 1e-6) : 1;
    for (double& value : values) value /= divisor;
    return values;
  }

  template <std::size_t Rank>
  static double element(const kdispatch::View<const float, Rank>& view, const Extents<4>& place) {
    Index offset = 0;
    for (std::size_t axis = 0; axis < Rank; ++axis)
      offset += place[axis] % view.extents()[axis] * view.strides()[axis];
    return view.data()[offset];
  }

  double roundings(double size) const {
    return static_cast<double>(dim_ + 32) * (0x1p-23 * size + 0x1p-126);
  }

  void run_head(const RecurrentSequence& sequence, Index head) {
    const Index cols = call_.v.extent(3);
    std::vector<Column> columns(cols, {Values(dim_)});
    for (Index at = 0; at < dim_ * cols && sequence.read >= 0; ++at)
      columns[at % cols].values[at / cols] = call_.state(sequence.read, head, at / cols, at % cols);
    for (Index token = sequence.first; token < sequence.first + sequence.tokens; ++token) {
      update(columns, {sequence.batch, head, token, 0});
      read_out(columns, sequence.batch, head, token);
    }
    for (Index at = 0; at < dim_ * cols && sequence.written >= 0; ++at) {
      const Index place = (sequence.written * call_.v.extent(1) + head) * dim_ * cols + at;
      state[place] = columns[at % cols].values[at / cols];
      state_bound[place] = columns[at % cols].error;
    }
  }

  void update(std::vector<Column>& columns, Extents<4> place) const {
    const auto& options = call_.options;
    const auto [batch, head, token, unused] = place;
    const Values k = row(call_.k, batch, paired(head, call_.v.extent(1), call_.k.extent(1)), token);
    Values factors(dim_, 1);
    for (; place[3] < dim_ && options.decay; ++place[3])
      factors[place[3]] = std::exp(element(*options.decay, place));
    const double slowest = dim_ > 0 ? *std::max_element(factors.begin(), factors.end()) : 0;
    for (Index col = 0; col < std::ssize(columns); ++col) {
      auto& [values, error, largest_norm] = columns[col];
      largest_norm = std::max(largest_norm, norm(values));
      const double dropped = 0x1p-58 * largest_norm;
      for (Index i = 0; i < dim_; ++i) values[i] *= factors[i];
      double added = call_.v(batch, head, token, col);
      const double beta = options.beta ? element(*options.beta, place) : 1;
      error =
          slowest * error + dropped + roundings(norm(values) + std::abs(beta * added) * norm(k));
      if (options.beta) added = beta * (added - dot(values, k));
      for (Index i = 0; i < dim_; ++i) values[i] += k[i] * added;
    }
  }

  void read_out(const std::vector<Column>& columns, Index batch, Index head, Index token) {
    const auto [batches, heads, tokens, cols] = call_.out.extents();
    const double scale = call_.options.scale.value_or(1 / std::sqrt(std::max<double>(dim_, 1)));
    for (Index reader = 0; reader < heads; ++reader) {
      if (paired(reader, heads, call_.v.extent(1)) != head) continue;
      const Values q = row(call_.q, batch, paired(reader, heads, call_.q.extent(1)), token);
      for (Index col = 0; col < cols; ++col) {
        const Index at = ((batch * heads + reader) * tokens + token) * cols + col;
        out[at] = scale * dot(q, columns[col].values);
        out_bound[at] = std::abs(scale) * norm(q) * columns[col].error + roundings(0);
      }
    }
  }

  const LinearAttentionCall& call_;
  Index dim_;
};

}  // namespace support
