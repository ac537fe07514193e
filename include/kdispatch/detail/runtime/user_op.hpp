// Supports `invoke`, which runs an op that the user defines under the library's dispatch policy.
// Such an op is a struct with a `common` function and perhaps a `native` one. This file detects
// which it has, picks one, and logs the call.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "kdispatch/base/arguments.hpp"
#include "kdispatch/detail/runtime/call.hpp"

namespace kdispatch::detail {

template <class Op>
concept UserOp = requires {
  { Op::kind } -> std::convertible_to<OpKind>;
  { Op::name } -> std::convertible_to<std::string_view>;
};

/// Detects a member called `native`, even a template or an overload set: if `Op` has one, the name
/// is ambiguous in a class that derives from both `Op` and `WithNative`.
struct WithNative {
  int native;
};
template <class Op>
struct NativeProbe : Op, WithNative {};
template <class Op>
inline constexpr bool has_native_form = [] {
  if constexpr (std::is_final_v<Op>) {
    return requires { &Op::native; };
  } else {
    return !requires { &NativeProbe<Op>::native; };
  }
}();

template <class... Arguments>
inline constexpr bool starts_with_dispatcher = false;
template <class First, class... Rest>
inline constexpr bool starts_with_dispatcher<First, Rest...> = AnyDispatcher<First>;

/// Logs the call from its destructor, which runs after the op's return value has been constructed.
struct UserOpLog {
  std::string_view name;
  Plan plan;
  CallLog log{};

  UserOpLog(std::string_view op_name, const Plan& op_plan) : name(op_name), plan(op_plan) {}
  UserOpLog(const UserOpLog&) = delete;
  UserOpLog& operator=(const UserOpLog&) = delete;
  ~UserOpLog() { log.finish(name, plan); }
};

template <UserOp Op>
constexpr Plan plan_user_op(const Config& config) {
  static_assert(static_cast<int>(Op::kind) >= first_user_kind,
                "kdispatch: take a user op's kind from user_op_kind");
  constexpr bool native = has_native_form<Op>;
  Plan plan = settled_plan(config, Op::kind, {.simd = native});
  if (plan.path != Path::Auto) return plan;
  if (!native && policy_for(config.dispatch, Op::kind) == KernelDispatchPolicy::ForceNative) {
    fail(Op::name, ": the dispatch config forces a native kernel, but this op has none");
  }
  plan.path = native ? Path::Simd : Path::Common;
  plan.reason = native ? "it has a native form" : "it has no native form";
  return plan;
}

}  // namespace kdispatch::detail
