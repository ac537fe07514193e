// The ways in which models stretch their rotary embedding past the context that they were trained
// on. The fields have the meaning of those in a model's config.json.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include <cmath>

namespace kdispatch {

/// Waves that turn less than `low_freq_factor` times in the original context are slowed by
/// `factor`. Those that turn more than `high_freq_factor` times are kept, and those between are
/// blended.
struct Llama3Scaling {
  double factor = 1;
  double original_context = 0;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
};

/// The same between `beta_slow` and `beta_fast` turns, but blended by the number of the pair.
struct YarnScaling {
  double factor = 1;
  double original_context = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  ///< whether the blend starts and ends at whole pairs

  /// For `RopeOptions`, unless the model states its own.
  float magnitude() const { return factor > 1 ? static_cast<float>(1 + std::log(factor) / 10) : 1; }
};

}  // namespace kdispatch

#include "kdispatch/detail/macros/restore.hpp"
