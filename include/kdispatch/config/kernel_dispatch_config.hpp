#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <vector>

#include "kdispatch/base/environment.hpp"
#include "kdispatch/base/names.hpp"
#include "kdispatch/config/op_kind.hpp"

namespace kdispatch {

/// Picks between an op's native kernel and its common form, which is made of portable primitives.
enum class KernelDispatchPolicy : std::uint8_t {
  PreferNative,  ///< native where a kernel exists, else common
  ForceCommon,   ///< always common
  ForceNative,   ///< an op with no native kernel is an error
};

namespace detail {

inline constexpr std::array<std::string_view, 3> policy_names{"prefer_native", "force_common",
                                                              "force_native"};

template <class... UserOps>
OpKindSet kinds_from_env(const char* variable) {
  std::vector<std::string_view> names(op_kind_names.begin(), op_kind_names.end());
  (names.push_back(UserOps::name), ...);
  OpKindSet kinds;
  for (const std::string_view item : list_items(environment(variable))) {
    const std::size_t place = parse_word(variable, item, names);
    if (place < op_kind_names.size()) kinds.insert(static_cast<OpKind>(place));
    // A later release may take the name of a user's op, which then names both.
    ((names[place] == UserOps::name ? void(kinds.insert(UserOps::kind)) : void()), ...);
  }
  return kinds;
}

}  // namespace detail

/// Which ops run their native kernels, and which their form in portable primitives.
/// `force_native_kinds` beats `force_common_kinds`, which beats `policy`.
struct KernelDispatchConfig {
  /// Applies to the ops that are in neither set.
  KernelDispatchPolicy policy = KernelDispatchPolicy::PreferNative;
  /// These ops run their common form.
  OpKindSet force_common_kinds{};
  /// These ops run their native kernel. It is an error if they have none.
  OpKindSet force_native_kinds{};

  /// Reads KDISPATCH_POLICY, KDISPATCH_FORCE_COMMON and KDISPATCH_FORCE_NATIVE.
  /// The two lists may also name the `UserOps`.
  template <class... UserOps>
  static KernelDispatchConfig from_env() {
    KernelDispatchConfig config;
    if (const std::string_view word = detail::environment("KDISPATCH_POLICY"); !word.empty()) {
      config.policy = static_cast<KernelDispatchPolicy>(
          detail::parse_word("KDISPATCH_POLICY", word, detail::policy_names));
    }
    config.force_common_kinds = detail::kinds_from_env<UserOps...>("KDISPATCH_FORCE_COMMON");
    config.force_native_kinds = detail::kinds_from_env<UserOps...>("KDISPATCH_FORCE_NATIVE");
    return config;
  }

  /// True if all fields are equal.
  friend constexpr bool operator==(const KernelDispatchConfig&,
                                   const KernelDispatchConfig&) = default;
};

/// Prints the enumerator's name.
inline std::ostream& operator<<(std::ostream& out, KernelDispatchPolicy policy) {
  return out << detail::name_of(policy, detail::policy_names);
}

/// Prints the fields on one line.
inline std::ostream& operator<<(std::ostream& out, const KernelDispatchConfig& config) {
  return out << "policy=" << config.policy << " force_common_kinds=" << config.force_common_kinds
             << " force_native_kinds=" << config.force_native_kinds;
}

}  // namespace kdispatch
