// Checks and plans a resizing, and hands it to its path.
#pragma once

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/images/resizer.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

inline Resize checked_resize(const View<const float, 4>& x, const View<float, 4>& y,
                             const ResizeOptions& options) {
  constexpr const char* op = "resize2d";
  const auto [batch, channels, height, width] = x.extents();
  const HeightWidth output{y.extent(2), y.extent(3)};
  check_extents(op, "y", y, {batch, channels, output.height, output.width});
  const Image<float> to = image_of(y);
  const ImageLayout layout = to.channel == 1 ? ImageLayout::ChannelsLast
                             : to.col == 1   ? ImageLayout::ChannelsFirst
                                             : ImageLayout::Strided;
  const ResizeProblem problem{batch, channels, {height, width}, output, options.mode, layout};
  check_problem(problem);
  if (options.align_corners && options.mode == Interpolation::Nearest)
    fail(op, ": align_corners is set, but the mode is nearest; it needs bilinear");
  check_writable(op, "y", y);
  check_apart(op, "y", y, "x", x);
  return {problem, image_of(x), to, options.align_corners};
}

template <class D, class T = float>
void run_resize(const Call<D>& call, const View<const float, 4>& x, const View<float, 4>& y,
                const ResizeOptions& options) {
  const CallLog log(call);
  const Resize resize = checked_resize(x, y, options);
  const ResizeProblem& problem = resize;
  const ResizePlan plan = call.plan(problem);
  if constexpr (Call<D>::paths(OpKind::Resize2d, row_paths).simd) {
    if (plan.path == Path::Simd && !y.empty())
      resize_by_lines<T>(resize, plan, call.machine.isa, call.workers(plan));
  }
  if (plan.path == Path::Common && !y.empty()) common::resize(resize);
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
