// The checks and the driver of the rotary position embedding (RoPE). It rotates each pair of a
// head's elements by the token's position times the pair's frequency. Sines and cosines cost more
// than the rotation, so tasks are whole tokens, and each token's are computed once for all of its
// heads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/rows/common.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/attention_options.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

struct Rotation {
  View<const float, 1> frequencies;
  RopeOptions options;

  bool interleaved() const { return options.style == RopeStyle::Interleaved; }
};

/// One worker's scratch: the sines and cosines of the current token, and a contiguous copy of one
/// head for views whose last axis is strided.
template <class T>
class Rotator {
 public:
  Rotator(Carver& carver, const RopeKernels<T>& kernels, const Rotation& rotation, Index dim)
      : kernels_(kernels),
        rotation_(rotation),
        pairs_(rotation.frequencies.extent(0)),
        dim_(dim),
        sines_(carver.take<T>(2 * pairs_)),
        cosines_(carver.take<T>(2 * pairs_)),
        head_(carver.take<T>(dim)) {}

  /// Computes the sines and cosines that `apply` uses.
  void set_position(std::int64_t position) const {
    // Whole turns are dropped in double precision: in float, position 100,000 would be 0.004 off.
    const double turns_per_frequency = static_cast<double>(position) * (std::numbers::inv_pi / 2);
    for (Index pair = 0; pair < pairs_; ++pair) {
      const double turns = turns_per_frequency * rotation_.frequencies(pair);
      const auto fraction = static_cast<T>(turns - std::nearbyint(turns));
      if (rotation_.interleaved()) {
        sines_[2 * pair] = -fraction;
        sines_[2 * pair + 1] = fraction;
      } else {
        sines_[pair] = fraction;
      }
    }
    const Index count = rotation_.interleaved() ? 2 * pairs_ : pairs_;
    kernels_.sin_cos(sines_, cosines_, count);
    const T magnitude = rotation_.options.magnitude;
    for (Index i = 0; i < count && magnitude != 1; ++i) {
      sines_[i] *= magnitude;
      cosines_[i] *= magnitude;
    }
  }

  /// Rotates every head of one token. Elements past the rotated pairs are copied.
  void apply(const View<const T, 4>& x, const View<T, 4>& y, Index batch, Index token) const {
    const Index from_step = x.strides()[3];
    const Index to_step = y.strides()[3];
    const Index rotated = 2 * pairs_;
    for (Index head = 0; head < x.extents()[1]; ++head) {
      const T* from = &x(batch, head, token, 0);
      T* const output = &y(batch, head, token, 0);
      T* const to = to_step == 1 ? output : head_;
      for (Index i = 0; i < dim_ && from_step != 1; ++i) head_[i] = from[i * from_step];
      if (from_step != 1) from = head_;
      (rotation_.interleaved() ? kernels_.rotate_interleaved : kernels_.rotate_halves)(
          from, to, sines_, cosines_, rotated);
      if (from != to) std::copy(from + rotated, from + dim_, to + rotated);
      for (Index i = 0; i < dim_ && to_step != 1; ++i) output[i * to_step] = head_[i];
    }
  }

 private:
  const RopeKernels<T>& kernels_;
  const Rotation& rotation_;
  Index pairs_;
  Index dim_;
  T* sines_;
  T* cosines_;
  T* head_;
};

/// The driver. Its arguments must have been checked, and `positions` broadcast to [batch, tokens].
template <class D, class T = float>
void rotate(const Call<D>& call, const View<const float, 4>& x, const View<float, 4>& y,
            const Rotation& rotation, const View<const std::int64_t, 2>& positions) {
  const CallLog log(call);
  const Indices<4> extents = x.extents();
  const Index tokens = extents[0] * extents[2];
  const RowProblem problem{OpKind::Rope, tokens, extents[1] * extents[3]};
  const Plan plan = call.plan(problem);

  constexpr PathSet paths = Call<D>::paths(OpKind::Rope, row_paths);
  static constexpr RopeKernels<T> common_table{common::sin_cos<T>, common::rotate_halves<T>,
                                               common::rotate_interleaved<T>};
  const RopeKernels<T>* kernels = &common_table;
  if constexpr (paths.simd) {
    if (plan.path == Path::Simd) kernels = &rope_kernels<T>(call.machine.isa);
  }
  const Workers workers = call.workers(plan);
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return Rotator<T>(carver, *kernels, rotation, extents[3]);
  });
  workers.for_each(problem.cols > 0 ? plan.tasks : 0, [&](Index task, int worker) {
    const Rotator<T> rotator = scratch[worker];
    const Range mine = even_part(tokens, plan.tasks, task);
    for (Index token = mine.begin; token < mine.end; ++token) {
      rotator.set_position(positions(token / extents[2], token % extents[2]));
      rotator.apply(x, y, token / extents[2], token % extents[2]);
    }
  });
  log.finish(problem, plan);
}

inline Rotation checked_rotation(const char* op, const View<const float, 1>& frequencies,
                                 const RopeOptions& options, Index dim) {
  if (frequencies.extent(0) > dim / 2) {
    fail(op, ": frequencies has ", frequencies.extent(0), " elements, expected at most the ",
         dim / 2, " pairs of a head of ", dim);
  }
  if (options.style != RopeStyle::HalfSplit && options.style != RopeStyle::Interleaved) {
    fail(op, ": style ", static_cast<int>(options.style), " is not a RopeStyle");
  }
  if (!std::isfinite(options.magnitude))
    fail(op, ": magnitude is ", options.magnitude, ", expected a finite number");
  return {frequencies, options};
}

template <class D>
void run_rope(const Call<D>& call, const View<const float, 4>& x,
              const View<const std::int64_t, 2>& positions, const View<const float, 1>& frequencies,
              const View<float, 4>& y, const RopeOptions& options) {
  constexpr const char* op = "rope";
  check_row_op(op, x, y);
  const auto each_position =
      broadcast(op, "positions", positions, Indices<2>{x.extent(0), x.extent(2)});
  const Rotation rotation = checked_rotation(op, frequencies, options, x.extent(3));
  check_apart(op, "y", y, "positions", positions);
  check_apart(op, "y", y, "frequencies", frequencies);
  rotate(call, x, y, rotation, each_position);
}

}  // namespace kdispatch::detail
