#pragma once

#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include "kdispatch/base/wrong_argument.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch {

/// A `std::optional<View<T, Rank>>` that is a field of an op's options. Use it as that optional.
/// `Name` only appears in the compiler's message about a view of the wrong type or rank. Sibling
/// fields, such as `k_scales` and `v_scales`, share a `Name`, so that `?:` can pick between them.
template <class T, std::size_t Rank, class Name>
struct OptionalView : std::optional<View<T, Rank>> {
  /// Holds no view.
  // With `= default`, `{}` would also fill the unused view with zeros, in each call.
  constexpr OptionalView() noexcept {}  // NOLINT(modernize-use-equals-default)

  /// Takes whatever the optional takes: a view, another optional or `std::nullopt`.
  template <detail::FitsOneOf<std::optional<View<T, Rank>>> Given = View<T, Rank>>
  constexpr OptionalView(Given&& given)  // NOLINT(*-explicit-constructor, *-reference-overload)
      : std::optional<View<T, Rank>>(std::forward<Given>(given)) {}

  /// Refuses anything else. If it were deleted, Clang would list each overload of the op.
  template <detail::FitsNoneOf<std::optional<View<T, Rank>>> Given>
  constexpr OptionalView(Given&& /*given*/) {  // NOLINT(*-explicit-*, *-reference-overload)
    static_assert(std::is_void_v<Given>,
                  "kdispatch: an option is given a view of the wrong type or rank");
  }
};

}  // namespace kdispatch
