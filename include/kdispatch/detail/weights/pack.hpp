// pack_weights, for every type.
#pragma once

#include <array>
#include <cstring>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/weights/pack_q16.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

/// Fills in the header of a panel of int8.
inline void sum_columns(const PackedLayout& layout, std::byte* panel) {
  std::array<std::uint32_t, group_bytes> by_place{};
  const std::byte* const end = panel + layout.group_at(layout.padded_k());
  for (const std::byte* group = panel + layout.group_at(0); group != end; group += group_bytes) {
    for (Index i = 0; i < group_bytes; ++i) by_place[i] += std::to_integer<std::uint32_t>(group[i]);
  }
  std::array<std::uint32_t, lowp_width> sums{};
  sums.fill(static_cast<std::uint32_t>((layout.k - layout.padded_k()) * layout.zero_code()));
  for (Index i = 0; i < group_bytes; ++i) sums[i / 4] += by_place[i];
  std::memcpy(panel, sums.data(), sizeof(sums));
}

inline Buffer<std::byte> allocate_panels(const PackedLayout& layout) {
  if ((volume(layout.k) + 16) * (volume(layout.n) + volume(layout.width)) > volume(max_index / 16))
    fail_to_allocate();
  return allocate<std::byte>(layout.bytes());
}

template <class B>
PackedMatrix pack_matrix(const Context& call, const View<const B, 2>& weights) {
  static_assert(Real<B> || Half<B> || std::same_as<B, std::int8_t>,
                "kdispatch: pack_weights takes float, double, bfloat16, float16 or int8_t");
  const Isa isa = call.machine.isa;
  const Matrix<const B> b = matrix_of(weights);
  const PackedLayout layout{.type = element_type_of<B>,
                            .k = weights.extent(0),
                            .n = weights.extent(1),
                            .width = Real<B> ? panel_width(isa, sizeof(B)) : lowp_width};
  Buffer<std::byte> memory = allocate_panels(layout);
  const Index panel_bytes = layout.panel_bytes();
  const Index used = layout.group_at(layout.padded_k());
  constexpr Index together = 16;
  const Index tasks = layout.k > 0 ? ceil_div(layout.panels(), together) : 0;
  call.workers(volume(weights.size())).for_each(tasks, [&](Index task, int /*worker*/) {
    const Range cols =
        Range{0, layout.n}.from(task * together * layout.width, together * layout.width);
    std::byte* panel = memory.get() + task * together * panel_bytes;
    if constexpr (Real<B>) {
      matmul_kernels<B>(isa).pack(b.from(0, cols.begin), layout.k, cols.size(),
                                  reinterpret_cast<B*>(panel), panel_bytes / Index{sizeof(B)});
    } else {
      const PackedLayout part{layout.type, layout.k, cols.size()};
      encoder<B>(isa)(b.from(0, cols.begin), part, panel);
      for (Index left = part.panels(); left > 0; --left, panel += panel_bytes) {
        if (layout.type == ElementType::I8) sum_columns(layout, panel);
        std::memset(panel + used, 0, panel_bytes - used);
      }
    }
  });
  return {layout, std::move(memory)};
}

/// `T` is `float`.
template <class T>
PackedMatrix pack_q16(const Context& call, const View<const T, 2>& weights) {
  const Isa isa = call.machine.isa;
  const PackedLayout layout = q16_layout(weights.extent(0), weights.extent(1));
  Buffer<std::byte> memory = allocate_panels(layout);
  const Index panel_bytes = layout.panel_bytes();
  const Index used = q16_panel_bytes(layout.k, layout.block);
  const Workers workers = call.workers(volume(weights.size()));
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return carver.take<T>(q16_rounding_floats(layout.block));
  });
  const Index tasks = layout.k > 0 ? ceil_div(layout.n, q16_rounded_cols) : 0;
  workers.for_each(tasks, [&](Index task, int worker) {
    const Range cols = Range{0, layout.n}.from(task * q16_rounded_cols, q16_rounded_cols);
    const PackedLayout part = q16_layout(layout.k, cols.size());
    std::byte* const panels = memory.get() + word_offset(cols.begin, panel_bytes);
    round_matrix(q16_rounders<T>(isa), matmul_kernels<T>(isa),
                 matrix_of(weights).from(0, cols.begin), part, scratch[worker], panels);
    for (Index panel = 0; panel < part.panels(); ++panel)
      std::memset(panels + panel * panel_bytes + used, 0, panel_bytes - used);
  });
  return with_floats_beside({layout, std::move(memory)}, isa);
}

template <class B, class D>
PackedMatrix pack_for(const Call<D>& call, const View<const B, 2>& weights) {
  if constexpr (std::same_as<B, float> && Call<D>::may_be_fast) {
    if (call.config().precision == Precision::Fast) return pack_q16<B>(call, weights);
  }
  return pack_matrix<B>(call, weights);
}

}  // namespace kdispatch::detail
