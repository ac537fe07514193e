#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstddef>
#include <span>

#include "kdispatch/detail/weights/import_gguf.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/gguf_options.hpp"
#include "kdispatch/weights.hpp"

namespace kdispatch {

/// Takes a tensor's bytes as a GGUF file holds them: a row of blocks for each output. No weight
/// changes. They are copied, on the dispatcher's threads, so the file may be closed afterwards.
template <detail::AnyDispatcher D>
Weights import_gguf_weights(const D& dispatcher, GgufType type, std::span<const std::byte> bytes,
                            const GgufExtents& extents) {
  return detail::Access::make<Weights>(
      detail::JoinedWeights(detail::import_gguf(detail::Call(dispatcher), type, bytes, extents)));
}

/// Imports on the caller's thread.
template <std::same_as<detail::Serial> D = detail::Serial>
Weights import_gguf_weights(GgufType type, std::span<const std::byte> bytes,
                            const GgufExtents& extents) {
  return import_gguf_weights(D{}, type, bytes, extents);
}

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
