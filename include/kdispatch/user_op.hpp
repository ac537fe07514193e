// Ops of the user's own, under the same dispatch policy as ours. An op is a struct:
//
//   struct Splat {
//     static constexpr kdispatch::OpKind kind = kdispatch::user_op_kind(0);
//     static constexpr std::string_view name = "splat";
//     static void common(Arguments...);
//     static void native(Arguments...);  // optional
//   };
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <utility>

#include "kdispatch/dispatcher.hpp"

namespace kdispatch {

namespace detail {

template <class Op>
concept UserOp = requires {
  { Op::kind } -> std::convertible_to<OpKind>;
  { Op::name } -> std::convertible_to<std::string_view>;
};

/// A name that two bases declare is ambiguous. That finds `native` even if it is a template.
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

/// Writes the log's line when the op's result has been made.
struct UserOpLog {
  std::string_view name;
  Plan plan;
  CallLog log{};

  UserOpLog(std::string_view op_name, const Plan& op_plan) : name(op_name), plan(op_plan) {}
  UserOpLog(const UserOpLog&) = delete;
  UserOpLog& operator=(const UserOpLog&) = delete;
  ~UserOpLog() { log.finish(name, plan); }
};

}  // namespace detail

/// `Path::Simd` stands for the op's native form. Throws if the config demands one that it lacks.
template <detail::UserOp Op>
constexpr Plan plan(const Config& config) {
  static_assert(static_cast<int>(Op::kind) >= detail::first_user_kind,
                "kdispatch: take a user op's kind from user_op_kind");
  constexpr bool native = detail::has_native_form<Op>;
  Plan plan = detail::settled_plan(config, Op::kind, {.simd = native});
  if (plan.path != Path::Auto) return plan;
  if (!native &&
      detail::policy_for(config.dispatch, Op::kind) == KernelDispatchPolicy::ForceNative) {
    detail::fail(Op::name, ": the dispatch config forces a native kernel, but this op has none");
  }
  plan.path = native ? Path::Simd : Path::Common;
  plan.reason = native ? "it has a native form" : "it has no native form";
  return plan;
}

/// Calls the form of `Op` that the dispatcher picks, and returns its result.
template <detail::UserOp Op, detail::AnyDispatcher D, class... Arguments>
decltype(auto) invoke(const D& dispatcher, Arguments&&... arguments) {
  const detail::UserOpLog call(Op::name, plan<Op>(dispatcher.config()));
  if constexpr (detail::has_native_form<Op> && detail::reach_of<D>(Op::kind, {.simd = true}).simd) {
    if (call.plan.path == Path::Simd) return Op::native(std::forward<Arguments>(arguments)...);
  }
  return Op::common(std::forward<Arguments>(arguments)...);
}

/// Without a dispatcher, a call uses `Dispatcher<Config{}>`.
template <detail::UserOp Op, class... Arguments>
requires(!detail::starts_with_dispatcher<std::remove_cvref_t<Arguments>...>) decltype(auto)
    invoke(Arguments&&... arguments) {
  return invoke<Op>(Dispatcher<>{}, std::forward<Arguments>(arguments)...);
}

}  // namespace kdispatch
