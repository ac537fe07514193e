// pack_weights, for every type.
#pragma once

#include <array>
#include <cstring>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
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
  if ((volume(layout.k) + 16) * (volume(layout.n) + volume(layout.width)) > volume(max_index / 16))
    fail_to_allocate();
  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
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

}  // namespace kdispatch::detail
