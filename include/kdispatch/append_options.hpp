#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cstdint>
#include <optional>

#include "kdispatch/view.hpp"

namespace kdispatch {

/// Which of the new tokens belong to each sequence, as in `SdpaOptions`. By default all do.
struct AppendOptions {
  std::optional<View<const std::int64_t, 1>> q_lengths{};
  std::optional<View<const std::int64_t, 1>> q_offsets{};
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
