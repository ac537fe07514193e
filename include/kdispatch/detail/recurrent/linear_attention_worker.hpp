// The driver of linear attention. It takes the tokens of a sequence a chunk at a time, copies their
// queries and keys to scratch, and gives each head of its task to one of two kernels.
//
// The streaming kernel runs the recurrence as it is defined. The chunked form reads and updates the
// state S once for a whole chunk, by matrix products on the shared tile. With g[t] the decay from
// the start of the chunk to token t, and D[t, j] that from token j to token t:
//
//   U[t]   = beta[t] (V[t] - g[t] (K S)[t] - the sum over j < t of D[t, j] (K K')[t, j] U[j])
//   out[t] = scale (g[t] (Q S)[t] + the sum over j <= t of D[t, j] (Q K')[t, j] U[j])
//   S      = g[last] S + K' (D[last, :] U)
//
// Without the delta rule, U is V.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kdispatch/detail/kernels/convert.hpp"
#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/kernels/recurrent.hpp"
#include "kdispatch/detail/recurrent/linear_attention.hpp"

namespace kdispatch::detail {

struct LinearAttentionTools {
  const LinearAttentionKernels<float>& own;
  ConvertKernel<float> copy;
  const MatmulKernels<float>* matmul;  ///< null if the dispatcher rules out the chunked form
};

/// One worker's scratch and loops.
class LinearAttentionWorker {
 public:
  LinearAttentionWorker(Carver& carver, const LinearAttention& call,
                        const LinearAttentionPlan& plan, const LinearAttentionTools& tools)
      : call_(call),
        plan_(plan),
        tools_(tools),
        key_dim_(call.problem.key_dim),
        readers_(call.problem.readers()),
        states_(carve_matrix(carver, plan.heads_at_once * key_dim_, call.problem.value_dim)),
        keys_and_queries_(carve_matrix(carver, (1 + readers_) * plan.chunk, key_dim_)),
        values_(carve_matrix(carver, plan.chunk, call.problem.value_dim)),
        products_(carve_matrix(carver, (1 + readers_) * plan.chunk, call.problem.value_dim)),
        factors_(carve_matrix(carver, plan.chunk, key_dim_)),
        betas_(carver.take<float>(plan.chunk)),
        dots_(carve_matrix(carver, (1 + readers_) * plan.chunk, plan.chunk)),
        spare_(carver.take<float>(spare_floats())) {}

  void run(Index index) const {
    const Task task = task_at(index);
    const Index cols = task.cols.size();
    if (cols == 0) return;
    const Route route = route_of(task);
    for (Index i = 0; i < plan_.heads_at_once && !route.streams_from_slot; ++i) {
      const auto state_of = [&](Index slot) { return in_slot(task, i, slot); };
      load_state(tools_.copy, route.read, state_of, in_scratch(i), key_dim_, cols);
    }
    for (Index first = 0; first < task.sequence.queries; first += plan_.chunk)
      run_tokens(task, route, Range{0, task.sequence.queries}.from(first, plan_.chunk));
    for (Index i = 0; i < plan_.heads_at_once; ++i) {
      if (route.written >= 0 && !route.streams_to_slot)
        tools_.copy(in_scratch(i), in_slot(task, i, route.written), key_dim_, cols);
      call_.clear_padding(task.sequence, head_of(task, i), task.cols);
    }
  }

 private:
  struct Task {
    Index index;
    Sequence sequence;
    Index first_head;  ///< a place in `head_in_order`
    Range cols;
  };

  /// Which kernel a task takes, and how its states get from one slot to the other. They pass
  /// through scratch, unless the streaming kernel reads or writes the slot itself.
  struct Route {
    bool chunked;
    Index read;
    Index written;
    bool streams_from_slot;
    bool streams_to_slot;
  };

  /// The most that `stream`, `solve` or the packed keys need.
  Index spare_floats() const {
    const Index panel = tools_.matmul != nullptr ? tools_.matmul->panel_width : 1;
    return std::max({plan_.chunk * factors_.row, ((1 + readers_) * plan_.chunk + 2) * dots_.row,
                     key_dim_ * round_up(plan_.chunk, panel)});
  }

  /// A token or two wait on memory, so they pass the state straight from slot to slot. More tokens
  /// repay a copy whose rows do not crowd a few sets of L1.
  Route route_of(const Task& task) const {
    const Index tokens = task.sequence.queries;
    const bool chunked = tokens >= plan_.chunked_from;
    const Index read = call_.slots.read(task.sequence.batch);
    const Index written = call_.slots.written(task.sequence.batch);
    const bool from_slot = !chunked && tokens > 0 && read >= 0 && call_.state.stride(3) == 1;
    return {chunked, read, written, from_slot, from_slot && tokens <= 2 && written >= 0};
  }

  /// These return the state of the task's head i.
  Matrix<float> in_slot(const Task& task, Index i, Index slot) const {
    return call_.state_of(slot, head_of(task, i)).from(0, task.cols.begin);
  }
  Matrix<float> in_scratch(Index i) const { return states_.from(i * key_dim_, 0); }

  /// Takes one chunk into each of the task's heads.
  void run_tokens(const Task& task, const Route& route, Range some) const {
    take_keys_and_queries(task, some);
    if (route.chunked) multiply_by_keys(some.size());
    for (Index i = 0; i < plan_.heads_at_once; ++i) {
      const Index head = head_of(task, i);
      const HeadChunk<float> chunk = take_head(task, head, some);
      const Matrix<float> state =
          route.streams_to_slot ? in_slot(task, i, route.written) : in_scratch(i);
      const Matrix<float> spare{spare_, factors_.row, 1};
      if (route.chunked) {
        run_chunk(chunk, state, decay_over(task, head, some));
      } else if (some.begin == 0 && route.streams_from_slot) {
        tools_.own.stream(chunk,
                          {in_slot(task, i, route.read), state, state_after(task, i), spare});
      } else {
        tools_.own.stream(chunk, {state, state, nullptr, spare});
      }
      if (stages_outputs()) write_outputs(task, head, some, chunk.out);
    }
  }

  /// Neighbouring tasks belong to different sequences, so that long and short ones mix evenly.
  Task task_at(Index index) const {
    const Index rest = index / call_.problem.batch;
    return {index, call_.sequences[index % call_.problem.batch],
            rest / plan_.value_splits * plan_.heads_at_once,
            even_part(call_.problem.value_dim, plan_.value_splits, rest % plan_.value_splits,
                      value_split_step)};
  }

  Index head_of(const Task& task, Index i) const {
    return call_.head_in_order(task.first_head + i);
  }

  /// The state that this worker is likely to read after that of head i, if it is contiguous.
  const float* state_after(const Task& task, Index i) const {
    const bool is_last = i + 1 == plan_.heads_at_once;
    if (call_.state.stride(2) != task.cols.size() || (is_last && task.index + 1 == plan_.tasks))
      return nullptr;
    const Task next = is_last ? task_at(task.index + 1) : task;
    const Index slot = call_.slots.read(next.sequence.batch);
    return slot >= 0 ? call_.state_of(slot, head_of(next, is_last ? 0 : i + 1)).data : nullptr;
  }

  /// These return the rows of `some` tokens, from the task's first column on.
  Matrix<const float> keys_of(const Task& task, Range some) const {
    return tokens_of(call_.k, task.sequence, call_.k_head(head_of(task, 0))).from(some.begin, 0);
  }
  Matrix<const float> queries_of(const Task& task, Range some, Index reader) const {
    return tokens_of(call_.q, task.sequence, call_.q_head(head_of(task, 0), reader))
        .from(some.begin, 0);
  }
  Matrix<float> outputs_of(const Task& task, Range some, Index head, Index reader) const {
    return tokens_of(call_.out, task.sequence, call_.out_head(head, reader))
        .from(some.begin, task.cols.begin);
  }

  bool stages_outputs() const { return readers_ > 1 || call_.out.strides()[3] != 1; }

  /// Copies the keys, and after them the queries of each reader, and normalizes them if asked.
  void take_keys_and_queries(const Task& task, Range some) const {
    for (Index part = 0; part <= readers_; ++part) {
      Matrix<const float> from = part == 0 ? keys_of(task, some) : queries_of(task, some, part - 1);
      const Matrix<float> to = keys_and_queries_.from(part * some.size(), 0);
      if (!call_.normalizes || from.col != 1)
        tools_.copy(std::exchange(from, to), to, some.size(), key_dim_);
      if (call_.normalizes) tools_.own.normalize(from, to, some.size(), key_dim_);
    }
  }

  /// Gathers what the heads of a task do not share.
  HeadChunk<float> take_head(const Task& task, Index head, Range some) const {
    const auto own = [&](const View<const float, 4>& view) {
      return tokens_of(view, task.sequence, head).from(some.begin, 0);
    };
    const Index tokens = some.size();
    const bool per_row = call_.problem.decay_per_row;
    if (per_row) tools_.copy(own(call_.decay), factors_, tokens, key_dim_);
    for (Index t = 0; t < tokens; ++t) {
      float* const factors = &factors_(t, 0);
      if (per_row) {
        tools_.own.activate(factors, factors, key_dim_, {Activation::Exp});
      } else {
        *factors = call_.decay.data() != nullptr ? std::exp(own(call_.decay)(t, 0)) : 1;
      }
      if (call_.problem.delta_rule) betas_[t] = own(call_.beta)(t, 0);
    }
    const Matrix<const float> v = own(call_.v).from(0, task.cols.begin);
    if (v.col != 1) tools_.copy(v, values_, tokens, task.cols.size());
    HeadChunk<float> chunk{
        .tokens = tokens,
        .key_dim = key_dim_,
        .cols = task.cols.size(),
        .readers = readers_,
        .k = keys_and_queries_,
        .q = keys_and_queries_.from(tokens, 0),
        .v = v.col == 1 ? v : values_,
        .factors = {factors_.data, factors_.row, per_row ? 1 : 0},
        .betas = call_.problem.delta_rule ? betas_ : nullptr,
        .scale = call_.scale,
        .out = stages_outputs() ? products_.from(tokens, 0) : outputs_of(task, some, head, 0)};
    if (const Range next = Range{0, task.sequence.queries}.from(some.end, plan_.chunk);
        !next.empty()) {
      chunk.upcoming = {keys_of(task, next), queries_of(task, next, 0), v.from(tokens, 0),
                        outputs_of(task, next, head, 0)};
      chunk.upcoming_tokens = next.size();
    }
    return chunk;
  }

  /// The factor by which the state decays over a chunk. It is rounded once, and not for each token,
  /// because its error adds up over a long sequence.
  float decay_over(const Task& task, Index head, Range some) const {
    if (call_.decay.data() == nullptr) return 1;
    const Matrix<const float> decays = tokens_of(call_.decay, task.sequence, head);
    double sum = 0;
    for (Index t = some.begin; t < some.end; ++t) sum += decays(t, 0);
    const double factor = std::exp(sum);
    return std::isless(factor, least_decay_factor) ? 0 : static_cast<float>(factor);
  }

  /// C = [K; Q] * B. Without the delta rule, the rows of K are left out.
  void multiply_keys_and_queries(Index tokens, Panels<float> b, Index cols, Matrix<float> c) const {
    const Index skipped = call_.problem.delta_rule ? 0 : tokens;
    tools_.matmul->multiply({.rows = (1 + readers_) * tokens - skipped,
                             .cols = cols,
                             .depth = key_dim_,
                             .a = keys_and_queries_.from(skipped, 0),
                             .b = b,
                             .c = c.from(skipped, 0)});
  }

  void multiply_by_keys(Index tokens) const {
    const Index width = tools_.matmul->panel_width;
    tools_.matmul->pack(keys_and_queries_.transposed(), key_dim_, tokens, spare_, key_dim_ * width);
    multiply_keys_and_queries(tokens, {spare_, width, key_dim_ * width}, tokens, dots_);
  }

  void run_chunk(const HeadChunk<float>& chunk, Matrix<float> state, float decay) const {
    const Index width = tools_.matmul->panel_width;
    multiply_keys_and_queries(chunk.tokens, {state.data, state.row, width}, chunk.cols, products_);
    tools_.own.solve(chunk, {dots_,
                             dots_.from(chunk.tokens, 0),
                             products_.from(chunk.tokens, 0),
                             products_,
                             {spare_, dots_.row, 1}});
    // An epilogue with a beta of 0 does not read the state, and would lose a NaN in it.
    for (Index row = 0; row < key_dim_ && decay == 0; ++row) {
      for (float& element : std::span(&state(row, 0), chunk.cols)) element *= 0;
    }
    tools_.matmul->multiply({.rows = key_dim_,
                             .cols = chunk.cols,
                             .depth = chunk.tokens,
                             .a = chunk.k.transposed(),
                             .b = {products_.data, products_.row, width},
                             .c = state,
                             .epilogue = {.beta = decay == 0 ? 1 : decay, .residual = state}});
  }

  void write_outputs(const Task& task, Index head, Range some, Matrix<const float> outputs) const {
    for (Index reader = 0; reader < readers_; ++reader) {
      tools_.copy(outputs.from(reader * some.size(), 0), outputs_of(task, some, head, reader),
                  some.size(), task.cols.size());
    }
  }

  const LinearAttention& call_;
  const LinearAttentionPlan& plan_;
  const LinearAttentionTools& tools_;
  Index key_dim_;
  Index readers_;
  Matrix<float> states_;
  Matrix<float> keys_and_queries_;
  Matrix<float> values_;
  Matrix<float> products_;  ///< of the keys and queries with the state; then U and the outputs
  Matrix<float> factors_;
  float* betas_;
  Matrix<float> dots_;  ///< of the keys and queries with the keys
  float* spare_;        ///< for the packed keys, and for either kernel
};

}  // namespace kdispatch::detail
