// Checks a GGUF tensor, and lays it out in panels.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <sstream>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/kernels/lowp.hpp"
#include "kdispatch/detail/weights/extent_limit.hpp"
#include "kdispatch/detail/weights/gguf_repacker.hpp"
#include "kdispatch/detail/weights/pack.hpp"

namespace kdispatch::detail {

inline constexpr const char* gguf_op = "import_gguf_weights";

template <class D = void>
const GgufBlock& checked_gguf_block(GgufType type) {
  for (const GgufBlock& block : gguf_blocks<D>()) {
    if (block.file_type == type) return block;
  }
  std::ostringstream known;
  for (const GgufBlock& block : gguf_blocks<D>())
    known << (known.tellp() > 0 ? ", " : "") << block.file_type;
  fail(gguf_op, ": type ", type, " is not supported, expected one of ", known.str());
}

inline void check_gguf_extents(const GgufBlock& block, std::size_t bytes, GgufExtents extents) {
  const auto [inputs, outputs] = extents;
  const Index weights = block.weights();
  if (!within_extent_limit({inputs, outputs}))
    fail(gguf_op, ": inputs is ", inputs, " and outputs ", outputs, ": ", extent_limit_text);
  if (inputs % weights != 0) {
    fail(gguf_op, ": inputs is ", inputs, ", expected whole blocks of ", block.file_type,
         ", a multiple of ", weights);
  }
  const Index expected = inputs / weights * block.bytes * outputs;
  if (bytes != static_cast<std::size_t>(expected)) {
    fail(gguf_op, ": there are ", bytes, " bytes, expected ", expected, " for ", inputs,
         " inputs and ", outputs, " outputs of ", block.file_type);
  }
}

template <class B, class D>
PackedMatrix import_floats(const Call<D>& call, std::span<const std::byte> bytes,
                           GgufExtents extents) {
  Buffer<std::byte> aligned;
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(B) != 0) {
    aligned = allocate<std::byte>(std::ssize(bytes));
    std::copy(bytes.begin(), bytes.end(), aligned.get());
  }
  const auto* const rows = reinterpret_cast<const B*>(aligned ? aligned.get() : bytes.data());
  return pack_matrix<B>(call, view(rows, {extents.outputs, extents.inputs}).transposed());
}

template <class D, class B = GgufByte>
PackedMatrix import_blocks(const Call<D>& call, const GgufBlock& block,
                           std::span<const std::byte> bytes, GgufExtents extents) {
  const PackedLayout layout = gguf_layout(block.type, extents.inputs, extents.outputs);
  if (bytes.empty()) return gguf_matrix<B>(layout, nullptr);
  const Index blocks = layout.k / block.weights();
  const Index block_bytes = layout.header_at(layout.block);
  const Index panel_bytes = layout.panel_bytes();
  const GgufRepacker repacker(block);
  const std::array<std::byte, 256> past_the_edge{};
  Buffer<std::byte> memory = allocate<std::byte>(layout.bytes());
  std::atomic<Index> unsound{max_index};  // the first block with a scale that is not finite
  call.workers(volume(layout.k, layout.n)).for_each(layout.panels(), [&](Index panel, int) {
    std::byte* to = memory.get() + panel * panel_bytes;
    for (Index index = 0; index < blocks; ++index) {
      PerColumn<const std::byte*> from;
      for (Index col = 0, row = panel * lowp_width; col < lowp_width; ++col, ++row)
        from[col] =
            row < layout.n ? &bytes[(row * blocks + index) * block.bytes] : past_the_edge.data();
      for (Index part = 0; part < block.parts; ++part, to += block_bytes) {
        const Index col = repacker.repack(from, part, to);
        if (col == lowp_width) continue;
        const Index place = (panel * lowp_width + col) * blocks + index;
        for (Index first = unsound; place < first && !unsound.compare_exchange_weak(first, place);)
          continue;
      }
    }
    std::fill_n(to, panel_bytes - blocks * block.parts * block_bytes, std::byte{0});
  });
  if (const Index index = unsound.load(); index < max_index) {
    fail(gguf_op, ": block ", index % blocks, " of output ", index / blocks,
         " has a scale that is not finite");
  }
  return gguf_matrix<B>(layout, std::move(memory));
}

template <class D>
PackedMatrix import_gguf(const Call<D>& call, GgufType type, std::span<const std::byte> bytes,
                         GgufExtents extents) {
  check_little_endian<D>();
  const GgufBlock& block = checked_gguf_block<D>(type);
  check_gguf_extents(block, bytes.size(), extents);
  switch (block.type) {
    case ElementType::F32: return import_floats<float>(call, bytes, extents);
    case ElementType::F16: return import_floats<float16>(call, bytes, extents);
    case ElementType::BF16: return import_floats<bfloat16>(call, bytes, extents);
    default: return import_blocks(call, block, bytes, extents);
  }
}

}  // namespace kdispatch::detail
