// An entry of a tuning table: a problem, and the choice that was measured to run it fastest.
#pragma once

#include <cstdint>
#include <ostream>
#include <variant>

#include "kdispatch/plan/conv_plan.hpp"
#include "kdispatch/plan/matmul_plan.hpp"
#include "kdispatch/plan/sdpa_plan.hpp"

namespace kdispatch {

/// A problem that a tuning table can hold.
using TunableProblem = std::variant<MatmulProblem, SdpaProblem, ConvProblem>;

/// How to run one problem. With `Path::Auto` it changes nothing.
struct TunedChoice {
  /// The path to take.
  Path path = Path::Auto;
  /// 0 leaves the number to the planner.
  int threads = 0;
  /// For a matmul, as in `Config`.
  TileConfig tile{};
  /// For a matmul, as in `Config`.
  LoadSpecializationConfig load{};
  /// For a convolution, as in `Config`.
  UnitStrategy unit{};

  /// True if all fields are equal.
  friend constexpr bool operator==(const TunedChoice&, const TunedChoice&) = default;
};

/// One row of a tuning table.
struct TuningEntry {
  TunableProblem problem;  ///< the calls that it applies to
  TunedChoice choice{};    ///< how to run them

  /// True if all fields are equal.
  friend constexpr bool operator==(const TuningEntry&, const TuningEntry&) = default;
};

/// As the log of KDISPATCH_VERBOSE spells it.
template <std::same_as<TunableProblem> Problem>
std::ostream& operator<<(std::ostream& out, const Problem& problem) {
  return std::visit([&](const auto& one) -> std::ostream& { return out << one; }, problem);
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const TunedChoice& choice) {
  if (choice.path == Path::Auto) return out << "the default";
  out << choice.path;
  if (choice.threads > 0) out << " threads=" << choice.threads;
  if (choice.tile != TileConfig{}) out << ' ' << choice.tile;
  if (choice.load.has_specialization()) out << ' ' << choice.load;
  return choice.unit != UnitStrategy{} ? out << " unit=" << choice.unit : out;
}

namespace detail {

constexpr void check_entry(const TuningEntry& entry) {
  std::visit([](const auto& problem) { check_problem(problem); }, entry.problem);
  const TunedChoice& choice = entry.choice;
  const Config config{
      .tile = choice.tile, .load = choice.load, .unit = choice.unit, .path = choice.path};
  if (choice.threads < 0 || !is_unset_or_whole(choice.tile) || !has_named_enums(config)) {
    fail("tuning table: the choice for ", entry.problem,
         " needs threads of 0 or more, a tile whose fields are all zero or all positive, and valid "
         "enumerators");
  }
}

template <class Problem>
concept Tunable = std::same_as<Problem, MatmulProblem> || std::same_as<Problem, SdpaProblem> ||
    std::same_as<Problem, ConvProblem>;

/// The config that makes a problem run as `choice` says. If `config` forces another path or forbids
/// this one, it is returned unchanged.
template <Tunable Problem>
constexpr Config with_choice(Config config, const TunedChoice& choice, const Machine& machine) {
  constexpr bool conv = std::same_as<Problem, ConvProblem>;
  constexpr OpKind kind = conv                                 ? OpKind::Conv2d
                          : std::same_as<Problem, SdpaProblem> ? OpKind::Sdpa
                                                               : OpKind::Matmul;
  const bool too_many_threads =
      choice.path == Path::Blas && config.path != Path::Blas && !blas_pool_fits(config, machine);
  if (!may_take(config, kind, conv ? conv_paths : all_paths, choice.path) || too_many_threads)
    return config;
  config.path = choice.path;
  config.tile = choice.tile;
  config.load = choice.load;
  config.unit = choice.unit;
  if (choice.threads > 0) {
    config.max_threads = std::min(choice.threads, thread_limit(config, machine));
    config.kernel.par_threshold = 0;
  }
  return config;
}

template <class... Fields>
constexpr std::uint64_t hash_of_fields(Fields... fields) {
  // The multiplications do not depend on each other, so the hash takes only a few cycles.
  std::uint64_t factor = 0x9e3779b97f4a7c15;
  std::uint64_t sum = 0;
  ((sum += static_cast<std::uint64_t>(fields) * factor, factor *= 0xd1342543de82ef95), ...);
  return sum >> 32;
}

constexpr std::uint64_t hash_of(const MatmulProblem& p) {
  return hash_of_fields(p.m, p.n, p.k, p.batch, p.b);
}
constexpr std::uint64_t hash_of(const SdpaProblem& p) {
  return hash_of_fields(p.batch, p.heads, p.queries, p.keys, p.head_dim);
}
constexpr std::uint64_t hash_of(const ConvProblem& p) {
  return hash_of_fields(p.batch, p.in_channels, p.out_channels, p.image.height, p.image.width,
                        p.filter.width);
}

}  // namespace detail
}  // namespace kdispatch
