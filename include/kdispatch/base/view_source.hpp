// What a view can be made from: a pointer, or a container that holds all of it.
#pragma once

#include <concepts>
#include <iterator>
#include <type_traits>

#include "kdispatch/base/shape.hpp"

namespace kdispatch::detail {

template <class V>
concept AnyView = std::derived_from<V, View<typename V::element_type, V::rank()>>;

template <class Source>
concept Pointer = std::is_pointer_v<std::remove_cvref_t<Source>>;

template <class Source>
concept Container = requires(Source& source) {
  std::data(source);
  std::size(source);
};

template <class Source>
concept Elements = Pointer<Source> || Container<Source>;

template <class Source>
constexpr auto* first_element(Source&& source) {
  if constexpr (Pointer<Source>) {
    return source;
  } else {
    static_assert(std::is_lvalue_reference_v<Source> ||
                      std::ranges::enable_borrowed_range<std::remove_cvref_t<Source>>,
                  "kdispatch: a view of a temporary container would dangle");
    return std::data(source);
  }
}

/// A pointer has no size to check.
template <class Source, std::size_t Rank>
constexpr void check_holds(const Source& source, const Indices<Rank>& extents,
                           const Indices<Rank>& strides) {
  if constexpr (!Pointer<Source>) {
    if (checked_count(extents) == 0) return;
    check_offsets_fit(extents, strides, sizeof(*std::data(source)));
    const Range offsets = offset_range(extents, strides);
    const auto size = static_cast<Index>(std::size(source));
    if (offsets.begin < 0) {
      fail("view: strides ", listed(strides), " reach before the container's first element; ",
           "pass a pointer to the view's first element instead");
    }
    if (offsets.end > size) {
      fail("view: the container holds ", size, " elements, but extents ", listed(extents),
           " with strides ", listed(strides), " need ", offsets.end);
    }
  }
}

template <class Source, std::size_t Rank>
constexpr auto make_view(Source&& source, const Indices<Rank>& extents,
                         const Indices<Rank>& strides) {
  check_holds(source, extents, strides);
  auto* const data = first_element(std::forward<Source>(source));
  return View<std::remove_pointer_t<decltype(data)>, Rank>(data, extents, strides);
}

}  // namespace kdispatch::detail
