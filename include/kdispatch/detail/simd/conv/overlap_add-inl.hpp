// The overlap-add of a transposed convolution to few channels: it adds each input pixel's frame
// into a line of output sums, one hop after the frame before. detail/conv/overlap_add.hpp explains
// the method.
#ifndef KDISPATCH_OVERLAP_ADD_INL
#define KDISPATCH_OVERLAP_ADD_INL

#include "kdispatch/detail/kernels/conv.hpp"
#include "kdispatch/detail/simd/spans-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// A load that partly overlaps a recent store stalls, because the store cannot be forwarded. So the
/// frames go in several passes, each of which takes frames that are too far apart to touch the same
/// vector.
template <class T>
void overlap_add(Matrix<const T> frames, Index count, Index length, Index hop, T* line) {
  assert(hop > 0 && frames.col == 1);
  const Index passes = std::min(ceil_div(round_up(length, lanes<T>), hop), count);
  for (Index pass = 0; pass < passes; ++pass) {
    for (Index frame = pass; frame < count; frame += passes) {
      const T* const from = frames.data + frame * frames.row;
      T* const to = line + frame * hop;
      for_each_span<T>(length, [&](auto span) KDISPATCH_LAMBDA {
        span.store(hn::Add(span.load(to), span.load(from)), to);
      });
    }
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
