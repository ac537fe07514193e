// The two ways in which the tile for 16-bit codes prefetches. It calls one of them in each step,
// with the starts of the panels that it reads.
#ifndef KDISPATCH_Q16_PREFETCH_INL
#define KDISPATCH_Q16_PREFETCH_INL

#include <utility>

#include "kdispatch/detail/kernels/q16.hpp"
#include "kdispatch/detail/simd/instructions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Prefetches the block's `next` into L2, evenly over so many `steps` of its tiles.
class UpcomingPrefetch {
 public:
  HWY_INLINE UpcomingPrefetch(const UpcomingRuns& next, Index steps)
      : stride_(next.stride), length_(std::max(next.length - reach, cache_line)) {
    const Index run = next.part.begin / next.length;
    end_ = reinterpret_cast<std::uintptr_t>(next.first) + run * stride_ + length_;
    at_ = end_ - length_ + (next.part.begin - run * next.length) * length_ / next.length;
    step_ = std::min(ceil_div(next.part.size() * length_ / next.length, steps), lines * cache_line);
  }

  template <class Panels>
  HWY_INLINE void operator()(const Panels& /*panels*/) {
    KDISPATCH_UNROLL
    for (int line = 0; line < lines; ++line)  // NOLINTNEXTLINE(*-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(at_ + line * cache_line), 0, 2);
    at_ += step_;
    if (at_ >= end_) [[unlikely]] {
      end_ += stride_;
      at_ = end_ - length_;
    }
  }

 private:
  /// A step reads two lines of each panel, so this suffices for two rows of tiles.
  static constexpr int lines = target_isa == Isa::Avx512 ? 4 : 1;
  static constexpr Index reach = (lines - 1) * cache_line;

  Index stride_;
  Index length_;
  std::uintptr_t at_;
  std::uintptr_t end_;
  Index step_;
};

/// Prefetches all of B into L1, a little ahead of a lone row of tiles. At the end of a tile's
/// panels it goes on with those of the next.
class StreamPrefetch {
 public:
  HWY_INLINE explicit StreamPrefetch(const Q16Block& block)
      : at_(block.ahead), end_(block.panel_bytes) {}

  template <std::size_t Panels>
  HWY_INLINE void operator()(const std::array<const std::byte*, Panels>& panels) {
    KDISPATCH_UNROLL
    for (std::size_t p = 0; p < Panels; ++p) {
      const std::byte* line = panels[p] + at_;
      opaque(line);  // or GCC spills a second pointer to each panel
      __builtin_prefetch(line);
      __builtin_prefetch(line + cache_line);
    }
    at_ += 2 * group_bytes;
    if (at_ >= end_) [[unlikely]]
      at_ += Index{Panels - 1} * std::exchange(end_, max_index);
  }

 private:
  Index at_;
  Index end_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
