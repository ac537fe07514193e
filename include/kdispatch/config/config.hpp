#pragma once

#include <charconv>
#include <ostream>
#include <string_view>

#include "kdispatch/base/fail.hpp"
#include "kdispatch/config/kernel_config.hpp"
#include "kdispatch/config/kernel_dispatch_config.hpp"
#include "kdispatch/config/load_specialization_config.hpp"
#include "kdispatch/config/path.hpp"
#include "kdispatch/config/precision.hpp"
#include "kdispatch/config/tile_config.hpp"
#include "kdispatch/config/unit_strategy.hpp"

namespace kdispatch {

/// Everything that steers a call. No field but `precision` changes a result beyond rounding, which
/// includes that of `quantize_activations`.
struct Config {
  KernelConfig kernel{};            ///< the thresholds that pick between kernels
  KernelDispatchConfig dispatch{};  ///< which ops run their native kernels
  TileConfig tile{};                ///< how the tiled matmul cuts its work
  LoadSpecializationConfig load{};  ///< which threads pack a matmul's operands
  UnitStrategy unit{};              ///< how a convolution is tiled
  /// Forces a path, ahead of `dispatch`, on the ops that have it.
  Path path = Path::Auto;
  /// The most threads in one call. 0 means all of the machine's, or of the dispatcher's pool.
  int max_threads = 0;
  /// The same bits on one instruction set, for any thread count, batch size, packing or tiling.
  bool reproducible = false;
  /// Whether products of floats may be rounded to 16 bits. It also decides how floats are packed.
  Precision precision = Precision::Full;

  /// Reads KDISPATCH_NUM_THREADS, KDISPATCH_PRECISION, and the variables of
  /// `KernelDispatchConfig::from_env`.
  template <class... UserOps>
  static Config from_env() {
    Config config{.dispatch = KernelDispatchConfig::from_env<UserOps...>()};
    if (const std::string_view word = detail::environment("KDISPATCH_PRECISION"); !word.empty()) {
      config.precision = static_cast<Precision>(
          detail::parse_word("KDISPATCH_PRECISION", word, detail::precision_names));
    }
    const std::string_view text = detail::environment("KDISPATCH_NUM_THREADS");
    if (text.empty()) return config;
    const char* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, config.max_threads);
    if (parsed.ec != std::errc{} || parsed.ptr != end || config.max_threads < 0) {
      detail::fail("KDISPATCH_NUM_THREADS: found '", text,
                   "', expected a whole number of threads, or 0 for all");
    }
    return config;
  }

  /// True if all fields are equal.
  friend constexpr bool operator==(const Config&, const Config&) = default;
};

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const Config& config) {
  return out << "kernel{" << config.kernel << "} dispatch{" << config.dispatch << "} tile{"
             << config.tile << "} load{" << config.load << "} unit=" << config.unit
             << " path=" << config.path << " max_threads=" << config.max_threads
             << " reproducible=" << (config.reproducible ? "true" : "false")
             << " precision=" << config.precision;
}

}  // namespace kdispatch
