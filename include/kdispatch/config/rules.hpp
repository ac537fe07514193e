// What makes a config bad. Both dispatchers apply these rules: one when compiling, one when built.
#pragma once

#include "kdispatch/base/fail.hpp"
#include "kdispatch/config/config.hpp"

// RULE(condition, message) for each rule. A list, because static_assert takes only a literal.
#define KDISPATCH_CONFIG_RULES(RULE, config)                                                      \
  RULE((config).kernel.neon_seq_threshold >= 0, "kernel.neon_seq_threshold must not be negative") \
  RULE((config).kernel.par_grain >= 1, "kernel.par_grain must be at least 1")                     \
  RULE((config).kernel.par_threshold >= 0, "kernel.par_threshold must not be negative")           \
  RULE((config).kernel.fuse_attn_threshold >= 0,                                                  \
       "kernel.fuse_attn_threshold must not be negative")                                         \
  RULE((config).max_threads >= 0, "max_threads must not be negative")                             \
  RULE(::kdispatch::detail::is_unset_or_whole((config).tile),                                     \
       "the fields of tile must be all zero or all positive")                                     \
  RULE(::kdispatch::detail::has_named_enums(config), "an enum field holds no enumerator")         \
  RULE((config).path != ::kdispatch::Path::Blas || !(config).reproducible,                        \
       "reproducible rules out path = Blas")                                                      \
  RULE((config).path != ::kdispatch::Path::Blas || ::kdispatch::detail::has_blas,                 \
       "path = Blas needs a build with KDISPATCH_WITH_BLAS")

namespace kdispatch::detail {

constexpr bool is_unset_or_whole(const TileConfig& tile) {
  return tile == TileConfig{} ||
         (tile.grid_x > 0 && tile.grid_y > 0 && tile.per_core_m > 0 && tile.per_core_n > 0 &&
          tile.in0_block_w > 0 && tile.out_subblock_h > 0 && tile.out_subblock_w > 0);
}

constexpr bool has_named_enums(const Config& config) {
  return is_named(config.path, path_names) && is_named(config.dispatch.policy, policy_names) &&
         is_named(config.load.lhs, flow_names) && is_named(config.load.rhs, flow_names) &&
         is_named(config.unit.tiling, tiling_names) &&
         is_named(config.unit.selection, selection_names) &&
         is_named(config.precision, precision_names);
}

constexpr void check_config(const Config& config) {
#define KDISPATCH_THROW_UNLESS(condition, message) \
  if (!(condition)) fail("config: " message ", in ", config);
  KDISPATCH_CONFIG_RULES(KDISPATCH_THROW_UNLESS, config)
#undef KDISPATCH_THROW_UNLESS
}

}  // namespace kdispatch::detail
