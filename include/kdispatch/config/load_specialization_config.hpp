#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ostream>
#include <string_view>

#include "kdispatch/base/arithmetic.hpp"
#include "kdispatch/base/names.hpp"

namespace kdispatch {

/// Who packs one side of a product.
enum class SpecializationTensorConfig : std::uint8_t {
  MainFlowOnly,  ///< the compute workers
  LoadFlowOnly,  ///< load-only tasks, ahead of the compute workers
};

/// How many workers compute, and how many only pack.
struct PlaneRoles {
  int main_flow = 0;  ///< the workers that compute
  int load_only = 0;  ///< the workers that only pack

  /// True if all fields are equal.
  friend constexpr bool operator==(const PlaneRoles&, const PlaneRoles&) = default;
};

/// Each side's panels in one K block.
struct LoadTaskCounts {
  Index lhs = 0;  ///< the panels of A
  Index rhs = 0;  ///< the panels of B
};

/// Lets some threads of a tiled matmul only pack operands, ahead of those that compute.
struct LoadSpecializationConfig {
  SpecializationTensorConfig lhs = SpecializationTensorConfig::MainFlowOnly;  ///< who packs A
  SpecializationTensorConfig rhs = SpecializationTensorConfig::MainFlowOnly;  ///< who packs B

  /// True if load-only tasks pack either side.
  constexpr bool has_specialization() const { return *this != LoadSpecializationConfig{}; }

  /// Picks the number of load-only workers to go with `main_flow` compute workers. The loaders are
  /// the divisor of the specialized sides' task counts that is nearest to `main_flow`, the larger
  /// on a tie.
  constexpr PlaneRoles to_plane_roles(int main_flow, LoadTaskCounts tasks) const {
    constexpr auto loaded = SpecializationTensorConfig::LoadFlowOnly;
    const Index count = std::gcd(lhs == loaded ? tasks.lhs : 0, rhs == loaded ? tasks.rhs : 0);
    if (count == 0) return {main_flow, 0};
    int nearest = 1;
    for (int divisor = 2; divisor <= count; ++divisor) {
      if (divisor - main_flow > detail::magnitude(main_flow - nearest)) break;
      if (count % divisor == 0) nearest = divisor;
    }
    return {main_flow, nearest};
  }

  /// True if all fields are equal.
  friend constexpr bool operator==(const LoadSpecializationConfig&,
                                   const LoadSpecializationConfig&) = default;
};

/// A set of the sides of a product.
enum class LoadingSides : std::uint8_t {
  None,  ///< neither
  Lhs,   ///< A
  Rhs,   ///< B
  Both,  ///< A and B
};

/// The sides that each role packs.
struct SpecializedLoadingSides {
  /// Sorts the two sides of `config` by who packs them.
  constexpr explicit SpecializedLoadingSides(LoadSpecializationConfig config)
      : main_flow(sides(config, SpecializationTensorConfig::MainFlowOnly)),
        load_only(sides(config, SpecializationTensorConfig::LoadFlowOnly)) {}

  /// True if all fields are equal.
  friend constexpr bool operator==(const SpecializedLoadingSides&,
                                   const SpecializedLoadingSides&) = default;

  LoadingSides main_flow;  ///< what the compute workers pack
  LoadingSides load_only;  ///< what the load-only tasks pack

 private:
  static constexpr LoadingSides sides(LoadSpecializationConfig config,
                                      SpecializationTensorConfig role) {
    if (config.lhs == role) return config.rhs == role ? LoadingSides::Both : LoadingSides::Lhs;
    return config.rhs == role ? LoadingSides::Rhs : LoadingSides::None;
  }
};

namespace detail {
inline constexpr std::array<std::string_view, 2> flow_names{"main_flow_only", "load_flow_only"};
inline constexpr std::array<std::string_view, 4> side_names{"none", "lhs", "rhs", "both"};
}  // namespace detail

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, SpecializationTensorConfig flow) {
  return out << detail::name_of(flow, detail::flow_names);
}

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, LoadingSides sides) {
  return out << detail::name_of(sides, detail::side_names);
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const PlaneRoles& roles) {
  return out << "main_flow=" << roles.main_flow << " load_only=" << roles.load_only;
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const LoadSpecializationConfig& config) {
  return out << "lhs=" << config.lhs << " rhs=" << config.rhs;
}

}  // namespace kdispatch

/// @cond
template <>
struct std::hash<kdispatch::LoadSpecializationConfig> {
  std::size_t operator()(const kdispatch::LoadSpecializationConfig& config) const noexcept {
    return static_cast<std::size_t>(kdispatch::SpecializedLoadingSides(config).load_only);
  }
};
/// @endcond
