// Pooling over [batch, channels, height, width], with any strides.
#pragma once

#include <array>
#include <optional>

#include "kdispatch/config/window.hpp"
#include "kdispatch/detail/base/checks.hpp"
#include "kdispatch/detail/conv/pool.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/pool_options.hpp"

namespace kdispatch {

namespace detail {

inline Frames checked_frames(const char* op, const Sliding& sliding, const View<const float, 4>& x,
                             Index channels, const View<float, 4>& y) {
  check_extents(op, "y", y, {x.extent(0), channels, sliding.rows.output, sliding.cols.output});
  check_writable(op, "y", y);
  check_apart(op, "y", y, "x", x);
  return {x.extent(0), sliding.rows, sliding.cols, image_of(x), image_of(y)};
}

inline PoolProblem checked_pool_problem(OpKind op, const Indices<4>& x,
                                        const PoolOptions& options) {
  const HeightWidth image{x[2], x[3]};
  const HeightWidth window = options.window.size.value_or(image);
  const PoolProblem problem{
      op, x[0], x[1], image, window, options.stride.size.value_or(window), options.padding};
  check_problem(problem);
  return problem;
}

template <OpKind Kind, class D>
void run_pool(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
              const PoolOptions& options) {
  const CallLog log;
  const PoolProblem problem = checked_pool_problem(Kind, x.extents(), options);
  const Frames frames =
      checked_frames(pool_name(Kind), sliding_of(problem), x, problem.channels, y);
  const Plan plan = plan_here(dispatcher, problem);
  if (!y.empty()) execute_pool<Kind>(dispatcher, problem, frames, options.count_padding, plan);
  log.finish(problem, plan);
}

}  // namespace detail

/// The extents of a pooling's output, from those of its input.
inline std::array<Index, 4> pool2d_output_extents(const std::array<Index, 4>& x,
                                                  const PoolOptions& options = {}) {
  const detail::Sliding sliding =
      detail::sliding_of(detail::checked_pool_problem(OpKind::MaxPool, x, options));
  return {x[0], x[1], sliding.rows.output, sliding.cols.output};
}

/// A NaN in a window is its maximum.
template <detail::AnyDispatcher D>
void max_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  detail::run_pool<OpKind::MaxPool>(dispatcher, x, y, options);
}

template <detail::AnyDispatcher D>
void average_pool2d(const D& dispatcher, const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  detail::run_pool<OpKind::AveragePool>(dispatcher, x, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void max_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                const PoolOptions& options = {}) {
  max_pool2d(D{}, x, y, options);
}

template <detail::DefaultDispatcher D = Dispatcher<>>
void average_pool2d(const View<const float, 4>& x, const View<float, 4>& y,
                    const PoolOptions& options = {}) {
  average_pool2d(D{}, x, y, options);
}

}  // namespace kdispatch
