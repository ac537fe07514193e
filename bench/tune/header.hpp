// Writes tuned problems as C++, for `Dispatcher<tuned::config, &tuned::table>`.
#pragma once

#include <kdispatch/plan/tuning_entry.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tuner {

/// The first words of every written header.
inline constexpr std::string_view header_mark = "// Written by kdispatch-tune";

std::string header_text(std::span<const kdispatch::TuningEntry> entries,
                        const std::optional<kdispatch::KernelConfig>& kernel,
                        kdispatch::Precision precision, std::string_view machine);

}  // namespace tuner
