// Tensors in GGUF's formats, for calls whose results are not compared.
#pragma once

#include <cstddef>
#include <kdispatch/detail/weights/import_gguf.hpp>
#include <vector>

#include "pairs/pair.hpp"

namespace bench {

// Whichever of these bytes a format takes for a scale, it is small and finite.
inline std::vector<std::byte> random_tensor(kd::GgufType type, kd::GgufExtents extents) {
  const kd::detail::GgufBlock& block = kd::detail::checked_gguf_block(type);
  std::vector<std::byte> bytes(extents.inputs / block.weights() * block.bytes * extents.outputs);
  for (std::uint32_t i = 0; i < bytes.size(); ++i) bytes[i] = std::byte(4 + scramble(i) % 8);
  return bytes;
}

}  // namespace bench
