// Reads the scales and zero points of `QuantizedWeights`, whose block and type of scale are known
// only when running. It also decodes a block of such weights to floats, so that many rows of A can
// share that work.
#ifndef KDISPATCH_SCALES_INL
#define KDISPATCH_SCALES_INL

#include "kdispatch/detail/simd/matmul/codecs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// Calls `body(run, header)` for each run. `at` is the place of its first group, and the body moves
/// it past the last.
template <class Body>
HWY_INLINE void for_each_run(const BlockWalk& walk, Index& at, const Body& body) {
  Index header = walk.first_header;
  Index left = walk.first_runs;
  for (Index run = 0; run < walk.runs; ++run, --left) {
    if (left == 0) {
      header = std::exchange(at, at + walk.header_bytes);
      left = walk.block_runs;
    }
    body(run, header);
  }
}

template <class T = std::int32_t>
HWY_INLINE Vec<T> load_zero_points(const BlockWalk& walk, const std::byte* header, Index col) {
  const auto* from = reinterpret_cast<const std::uint8_t*>(header + walk.zero_points_at) + col;
  const auto codes = hn::LoadU(hn::Rebind<std::uint8_t, Tag<T>>(), from);
  return hn::PromoteTo(Tag<T>(), codes);
}

template <class Scale>
struct ScaleLoader {
  HWY_INLINE Vec<float> operator()(const std::byte* header, Index col) const {
    return load_as(Tag<float>(), reinterpret_cast<const Scale*>(header) + col);
  }
};

/// Calls `body(load)`, where `load(header, col)` gives a vector of scales.
template <class Body>
HWY_INLINE void with_scales(const BlockWalk& walk, const Body& body) {
  if (walk.scale_type == ElementType::BF16) return body(ScaleLoader<bfloat16>{});
  if (walk.scale_type == ElementType::F16) return body(ScaleLoader<float16>{});
  body(ScaleLoader<float>{});
}

template <class Codec>
void expand_panels(const LowpBlock& block, const PackedLayout& floats, std::byte* panels) {
  constexpr int parts = Codec::parts;
  const BlockWalk walk(*block.layout, block.ks);
  const Index ahead = block.ahead;
  for (Index panel = 0; panel < floats.panels(); ++panel) {
    const std::byte* const b = block.b + panel * walk.panel_bytes;
    auto* to = reinterpret_cast<float*>(panels + panel * floats.panel_bytes());
    Index at = walk.first_group;
    for_each_run(walk, at, [&](Index /*run*/, Index header) KDISPATCH_LAMBDA {
      for (Index col = 0; col < lowp_width; col += lanes<float>) {
        const auto origin =
            Codec::origin(walk.zero_points_at != 0 ? load_zero_points(walk, b + header, col)
                                                   : splat(walk.zero_code));
        Vec<float> scales;
        with_scales(walk,
                    [&](const auto& load) KDISPATCH_LAMBDA { scales = load(b + header, col); });
        for (Index index = 0; index < walk.run_groups; ++index) {
          const std::byte* const group = b + at + index * group_bytes;
          __builtin_prefetch(group + ahead + 4 * col, 0, 2);
          Vecs<float, parts> weights;
          KDISPATCH_UNROLL
          for (int part = 0; part < parts; ++part)
            weights[part] = hn::Mul(Codec::decode(group, col, part, origin), scales);
          KDISPATCH_UNROLL
          for (int part = 0; part < parts; ++part)
            hn::StoreU(weights[part], Tag<float>(), to + (index * parts + part) * lowp_width + col);
        }
      }
      at += walk.run_groups * group_bytes;
      to += walk.run_groups * parts * lowp_width;
    });
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
