// Ops of the user's own, under the same dispatch policy as ours. An op is a struct:
//
//   struct Splat {
//     static constexpr kdispatch::OpKind kind = kdispatch::user_op_kind(0);
//     static constexpr std::string_view name = "splat";
//     static void common(Arguments...);
//     static void native(Arguments...);  // optional
//   };
#pragma once

#include <type_traits>
#include <utility>

#include "kdispatch/detail/runtime/user_op.hpp"
#include "kdispatch/ops/dispatcher.hpp"

namespace kdispatch {

/// Which form of a user's op the config picks. `Path::Simd` stands for the op's native form. Throws
/// if the config demands one that it lacks.
template <detail::UserOp Op>
constexpr Plan plan(const Config& config) {
  return detail::plan_user_op<Op>(config);
}

/// Calls the form of a user's op that the dispatcher picks, and returns its result. `Op` is a
/// struct with the static members `kind` (from `user_op_kind`), `name`, `common(arguments...)` and,
/// optionally, `native(arguments...)`.
template <detail::UserOp Op, detail::AnyDispatcher D, class... Arguments>
decltype(auto) invoke(const D& dispatcher, Arguments&&... arguments) {
  const detail::UserOpLog call(Op::name, plan<Op>(dispatcher.config()));
  if constexpr (detail::has_native_form<Op> &&
                detail::Call<D>::paths(Op::kind, {.simd = true}).simd) {
    if (call.plan.path == Path::Simd) return Op::native(std::forward<Arguments>(arguments)...);
  }
  return Op::common(std::forward<Arguments>(arguments)...);
}

/// `invoke` with the default dispatcher.
template <detail::UserOp Op, class... Arguments>
requires(!detail::starts_with_dispatcher<std::remove_cvref_t<Arguments>...>) decltype(auto)
    invoke(Arguments&&... arguments) {
  return invoke<Op>(Dispatcher<>{}, std::forward<Arguments>(arguments)...);
}

}  // namespace kdispatch
