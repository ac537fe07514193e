// pack_weights for 16-bit floats and int8.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"
#include "kdispatch/plan/choice.hpp"

namespace kdispatch::detail {

/// Fills in the header of a panel of int8.
inline void sum_columns(const CodedLayout& layout, std::byte* panel) {
  std::array<std::uint32_t, group_bytes> by_place{};
  const std::byte* const end = panel + layout.group_at(layout.padded_k());
  for (const std::byte* group = panel + layout.group_at(0); group != end; group += group_bytes) {
    for (Index i = 0; i < group_bytes; ++i) by_place[i] += std::to_integer<std::uint32_t>(group[i]);
  }
  std::array<std::uint32_t, coded_width> sums{};
  sums.fill(static_cast<std::uint32_t>((layout.k - layout.padded_k()) * layout.middle()));
  for (Index i = 0; i < group_bytes; ++i) sums[i / 4] += by_place[i];
  std::memcpy(panel, sums.data(), sizeof(sums));
}

template <class B>
CodedMatrix pack_coded(Matrix<const B> b, Index k, Index n, Isa isa, Workers workers) {
  if ((volume(k) + 16) * (volume(n) + coded_width) > volume(max_index / 16)) throw std::bad_alloc();
  const CodedLayout layout{element_type_of<B>, k, n};
  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
  const Index panel_bytes = layout.panel_bytes();
  const Index used = layout.group_at(layout.padded_k());
  constexpr Index together = 16;
  workers.for_each(
      k > 0 ? ceil_div(layout.panels(), together) : 0, [&](Index task, int /*worker*/) {
        const Index first = task * together * coded_width;
        const CodedLayout part{layout.type, k, std::min(together * coded_width, n - first)};
        std::byte* panel = memory.get() + task * together * panel_bytes;
        encoder<B>(isa)(b.from(0, first), part, panel);
        for (Index left = part.panels(); left > 0; --left, panel += panel_bytes) {
          if (layout.type == ElementType::I8) sum_columns(layout, panel);
          std::memset(panel + used, 0, panel_bytes - used);
        }
      });
  return {layout, std::move(memory)};
}

}  // namespace kdispatch::detail
