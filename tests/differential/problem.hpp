// Seeded random calls of every op, each with its answer in double precision and its error bound.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <kdispatch/kdispatch.hpp>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "support/random.hpp"

namespace kdispatch {
class RuntimeDispatcher;
}

namespace differential {

enum class Flavour : std::uint8_t {
  Plain,
  NonFinite,  ///< the first input holds some NaNs and infinities
  Denormal,   ///< the first input is all denormals
  Far,        ///< each operand spans more than 2^32 elements
  Extreme,    ///< finite values near the ends of the range, for the ops that promise to bear them
};

inline constexpr std::array flavour_names{"plain", "non-finite", "denormal", "far", "extreme"};

/// A view that a call writes.
struct Output {
  std::function<std::vector<double>()> read;
  std::function<void()> reset;
  std::vector<double> expected;
  /// The error that each element may have. A NaN or an infinity must be met by the same.
  std::vector<double> bound;
  /// Optional: the elements that depend on an infinity, which `Precision::Fast` may turn into NaN.
  std::vector<bool> may_be_nan{};
};

struct Verdict {
  std::string fault;       ///< empty if the call was right
  double worst_ratio = 0;  ///< of an error to its bound
  /// Whether the errors are too large for floats, which shows that `Precision::Fast` rounded.
  bool looks_rounded = false;
};

struct Problem {
  /// Problems with the same name have the same formula for their bound.
  std::string name;
  std::string description;
  /// Nothing but the library's call.
  std::function<void(const kdispatch::RuntimeDispatcher&)> call_on;
  std::vector<Output> outputs;
  /// One for each operand, which it also keeps alive.
  std::vector<std::function<bool()>> gaps_untouched;
  std::vector<std::shared_ptr<void>> mappings;
  /// Whether it may raise the floating-point flags that programs trap on.
  bool may_raise_flags = false;
  /// The call takes this precision, whatever its dispatcher's config says.
  kdispatch::Precision precision = kdispatch::Precision::Full;

  /// Gives the outputs the values that they have before the call.
  void reset() const;
  Verdict judge() const;
  /// The share of an output's elements for which the bound would accept 0, in the output where
  /// that share is greatest. Elements that are 0 or next to it, as after a ReLU, are not counted.
  double share_passing_zero() const;
  void call(const kdispatch::Config& config) const;
  Verdict run(const kdispatch::Config& config) const;
  Verdict run_on(const kdispatch::RuntimeDispatcher& dispatcher) const;
};

/// Those that start with `fast_` run under `Precision::Fast`.
std::vector<std::string_view> op_names();
Problem draw_problem(support::Random& random, std::string_view op, Flavour flavour);
kdispatch::Config draw_config(support::Random& random);

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

}  // namespace differential
