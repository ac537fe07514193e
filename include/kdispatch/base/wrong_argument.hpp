// Turns "no matching function", with its list of candidates, into a few lines that name the
// argument. Each call has a fallback overload whose parameters take anything, so any overload that
// fits wins. It never compiles: the constructor for a wrong argument is deleted, and so is the
// destructor of the result.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "kdispatch/base/arguments.hpp"
#include "kdispatch/base/view_source.hpp"

namespace kdispatch::detail {

namespace named {
// clang-format off
struct a; struct b; struct c; struct x; struct y; struct q; struct k; struct v; struct out;
struct gamma; struct beta; struct weights; struct qkv_weights; struct out_weights;
struct positions; struct frequencies; struct mask; struct bias; struct residual; struct scales;
struct lengths_or_offsets; struct page_table; struct sinks; struct log_sum_exp;
struct q_norm_or_k_norm; struct b_zero_points; struct decay; struct state; struct filter;
struct read_or_write_slots;
// clang-format on
}  // namespace named

/// Clang would stop at an incomplete result, before it looks at the arguments.
struct RanksOrTypesOfTheArgumentsDisagree {  // NOLINT(*-special-member-functions)
  ~RanksOrTypesOfTheArgumentsDisagree() = delete;
};

/// Of any rank, if `Rank` is 0.
template <std::size_t Rank = 0>
struct SomeView {
  template <AnyView V>
  requires(Rank == 0 || V::rank() == Rank)
      SomeView(const V&);  // NOLINT(google-explicit-constructor)
};

template <class Given, class... Expected>
concept FitsOneOf = (std::convertible_to<Given, Expected> || ...);

template <class Given, class... Expected>
concept FitsNoneOf = !FitsOneOf<Given, Expected...>;

template <class Name, class... Expected>
struct Argument {
  /// An output that needs a conversion of the user's would make this tie with the real overload.
  template <FitsOneOf<Expected...> Given>
  requires(AnyView<std::remove_cvref_t<Given>> ||
           !(std::same_as<Name, named::y> || std::same_as<Name, named::out> ||
             std::same_as<Name, named::state>))
      Argument(Given&&);  // NOLINT(*-explicit-constructor, *-forwarding-reference-overload)
  template <FitsNoneOf<Expected...> Given>
  Argument(Given&&) = delete;  // NOLINT(*-forwarding-reference-overload)
};

}  // namespace kdispatch::detail

#define KDISPATCH_ARGUMENT(name, ...) detail::Argument<detail::named::name, __VA_ARGS__>

#define KDISPATCH_NAME_WRONG_ARGUMENTS(call, ...)               \
  template <class = void>                                       \
  detail::RanksOrTypesOfTheArgumentsDisagree call(__VA_ARGS__); \
  template <class = void>                                       \
  detail::RanksOrTypesOfTheArgumentsDisagree call(const detail::DispatcherTag&, __VA_ARGS__)
