// A user's own Highway kernel, compiled for each target in the usual way. Highway includes this
// file once for each, so it has no include guard.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "own_kernels.hpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace own::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline void square(float* values, std::size_t count) {
  const hn::CappedTag<float, 4> tag;
  for (std::size_t i = 0; i < count; i += hn::Lanes(tag)) {
    const auto x = hn::LoadU(tag, values + i);
    hn::StoreU(hn::Mul(x, x), tag, values + i);
  }
}

}  // namespace own::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace own {
HWY_EXPORT(square);
}
#endif
