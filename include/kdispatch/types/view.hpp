#pragma once

#include <concepts>
#include <cstddef>

#include "kdispatch/base/index.hpp"
#include "kdispatch/base/view_source.hpp"

namespace kdispatch {

/// A pointer with extents and strides, in elements. It owns nothing. Make one with `view`.
template <class T, std::size_t Rank>
class View {
 public:
  /// The type of an element, which is const in a read-only view.
  using element_type = T;
  /// A `std::array` with an `Index` for each axis.
  using Indices = detail::Indices<Rank>;

  /// A view of nothing: its pointer is null and its extents are 0.
  constexpr View() = default;

  /// Throws `Error` for a negative extent, offsets that overflow, or a null pointer to elements.
  constexpr View(T* data, const Indices& extents, const Indices& strides)
      : data_(data), extents_(extents), strides_(strides) {
    const Index count = detail::checked_count(extents);
    detail::check_offsets_fit(extents, strides, sizeof(T));
    if (data == nullptr && count > 0) {
      detail::fail("view: the pointer is null, but the extents are ", detail::listed(extents));
    }
  }

  /// For the library's own use: it checks nothing.
  constexpr View(detail::Unchecked /*tag*/, T* data, const Indices& extents, const Indices& strides)
      : data_(data), extents_(extents), strides_(strides) {}

  /// A view of mutable elements converts to one of const elements.
  template <class Mutable>
  requires std::same_as<const Mutable, T>
  constexpr View(const View<Mutable, Rank>& other)  // NOLINT(google-explicit-constructor)
      : data_(other.data()), extents_(other.extents()), strides_(other.strides()) {}

  /// The number of axes.
  static constexpr std::size_t rank() { return Rank; }
  /// The element whose indices are all 0.
  constexpr T* data() const { return data_; }
  /// The length of each axis.
  constexpr const Indices& extents() const { return extents_; }
  /// The step along each axis, in elements.
  constexpr const Indices& strides() const { return strides_; }
  /// The length of one axis.
  constexpr Index extent(Index axis) const { return extents_[checked_axis("extent", axis)]; }
  /// The step along one axis, in elements.
  constexpr Index stride(Index axis) const { return strides_[checked_axis("stride", axis)]; }

  /// The number of elements.
  constexpr Index size() const {
    Index count = 1;
    for (const Index extent : extents_) count *= extent;
    return count;
  }
  /// True if an extent is 0.
  constexpr bool empty() const { return size() == 0; }

  /// One element. Like `std::vector::operator[]`, it does not check the indices.
  template <std::integral... Integers>
  constexpr T& operator()(Integers... indices) const {
    static_assert(sizeof...(indices) == Rank, "kdispatch: give one index for each axis");
    [[maybe_unused]] std::size_t axis = 0;
    Index offset = 0;
    ((offset += static_cast<Index>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// `count` indices of `axis`, from `first` on.
  constexpr View slice(Index axis, Index first, Index count) const {
    const std::size_t at = checked_axis("slice", axis);
    if (first < 0 || count < 0 || count > extents_[at] - first) {
      detail::fail("slice: first ", first, " and count ", count, " do not fit axis ", axis,
                   " of extents ", detail::listed(extents_));
    }
    View part = *this;
    part.extents_[at] = count;
    if (!part.empty()) part.data_ += first * strides_[at];
    return part;
  }

  /// One index of `axis`, with that axis dropped.
  constexpr auto select(Index axis, Index index) const {
    static_assert(Rank > 0, "kdispatch: a view of rank 0 has no axis to select from");
    const std::size_t at = checked_axis("select", axis);
    if (index < 0 || index >= extents_[at]) {
      detail::fail("select: index ", index, " is outside axis ", axis, " of extents ",
                   detail::listed(extents_));
    }
    detail::Indices<Rank - 1> extents{};
    detail::Indices<Rank - 1> strides{};
    for (std::size_t to = 0; to + 1 < Rank; ++to) {
      extents[to] = extents_[to < at ? to : to + 1];
      strides[to] = strides_[to < at ? to : to + 1];
    }
    T* const data = empty() ? data_ : data_ + index * strides_[at];
    return View<T, Rank - 1>(detail::Unchecked{}, data, extents, strides);
  }

  /// Axis `i` of the result is axis `order[i]` of this view.
  template <std::size_t Count>
  constexpr View permuted(const detail::IntegerList<Count>& order) const {
    static_assert(Count == Rank, "kdispatch: permuted takes each axis once");
    View turned = *this;
    std::array<bool, Rank> taken{};
    for (std::size_t to = 0; to < Rank; ++to) {
      const std::size_t from = checked_axis("permuted", order[to].value);
      if (taken[from]) {
        detail::fail("permuted: order ", detail::listed(detail::to_indices(order)),
                     " repeats axis ", from);
      }
      taken[from] = true;
      turned.extents_[to] = extents_[from];
      turned.strides_[to] = strides_[from];
    }
    return turned;
  }

  /// The last two axes swapped.
  constexpr View transposed() const {
    static_assert(Rank >= 2, "kdispatch: transposed needs two axes");
    View turned = *this;
    std::swap(turned.extents_[Rank - 2], turned.extents_[Rank - 1]);
    std::swap(turned.strides_[Rank - 2], turned.strides_[Rank - 1]);
    return turned;
  }

  /// The same elements in the same order under other extents. It never copies.
  template <std::size_t NewRank>
  constexpr View<T, NewRank> reshaped(const detail::IntegerList<NewRank>& list) const {
    return reshaped(detail::to_indices(list));
  }

  /// `reshaped` with the extents in an array.
  template <std::integral Integer, std::size_t NewRank>
  constexpr View<T, NewRank> reshaped(const std::array<Integer, NewRank>& list) const {
    const auto extents = detail::to_indices(list);
    if (detail::checked_count(extents) != size()) {
      detail::fail("reshaped: extents ", detail::listed(extents), " do not hold the ", size(),
                   " elements of ", detail::listed(extents_));
    }
    if (empty()) return {data_, extents, detail::dense_strides(extents)};
    const auto strides = detail::reshaped_strides(extents_, strides_, extents);
    if (!strides) {
      detail::fail("reshaped: extents ", detail::listed(extents_), " with strides ",
                   detail::listed(strides_), " cannot become ", detail::listed(extents),
                   " without a copy");
    }
    return {detail::Unchecked{}, data_, extents, *strides};
  }

 private:
  static constexpr std::size_t checked_axis(const char* op, Index axis) {
    if (axis < 0 || axis >= static_cast<Index>(Rank)) {
      detail::fail(op, ": axis ", axis, " is outside a view of rank ", Rank);
    }
    return static_cast<std::size_t>(axis);
  }

  T* data_ = nullptr;
  Indices extents_{};
  Indices strides_{};
};

/// A dense view whose extents are known when compiling.
template <class T, Index... Extents>
class StaticView : public View<T, sizeof...(Extents)> {
  static_assert(((Extents >= 0) && ...), "kdispatch: extents must not be negative");

 public:
  /// A view of the row-major elements at `data`.
  constexpr explicit StaticView(T* data)
      : View<T, sizeof...(Extents)>(detail::Unchecked{}, data, {Extents...}, strides_when_dense) {
    if (data == nullptr && (Extents * ...) > 0) detail::fail("view: the pointer is null");
  }

 private:
  static constexpr auto strides_when_dense =
      detail::dense_strides<sizeof...(Extents)>({Extents...});
};

/// A dense, row-major view of a pointer or a container. A container's size is checked.
template <detail::Elements Source, std::size_t Rank>
constexpr auto view(Source&& source, const detail::IntegerList<Rank>& extents) {
  const auto indices = detail::to_indices(extents);
  return detail::make_view(std::forward<Source>(source), indices, detail::dense_strides(indices));
}

/// A view with strides, in elements.
template <detail::Elements Source, std::size_t Rank>
constexpr auto view(Source&& source, const detail::IntegerList<Rank>& extents,
                    const detail::IntegerList<Rank>& strides) {
  return detail::make_view(std::forward<Source>(source), detail::to_indices(extents),
                           detail::to_indices(strides));
}

/// A dense, row-major view with the extents in an array, such as another view's.
template <detail::Elements Source, std::integral Integer, std::size_t Rank>
constexpr auto view(Source&& source, const std::array<Integer, Rank>& extents) {
  const auto indices = detail::to_indices(extents);
  return detail::make_view(std::forward<Source>(source), indices, detail::dense_strides(indices));
}

/// A view with the extents and the strides in arrays.
template <detail::Elements Source, std::integral Integer, std::integral Stride, std::size_t Rank>
constexpr auto view(Source&& source, const std::array<Integer, Rank>& extents,
                    const std::array<Stride, Rank>& strides) {
  return detail::make_view(std::forward<Source>(source), detail::to_indices(extents),
                           detail::to_indices(strides));
}

/// A dense view with extents known when compiling: `view<2, 3>(data)`.
template <Index First, Index... Rest, detail::Elements Source>
constexpr auto view(Source&& source) {
  constexpr detail::Indices<1 + sizeof...(Rest)> extents{First, Rest...};
  detail::check_holds(source, extents, detail::dense_strides(extents));
  auto* const data = detail::first_element(std::forward<Source>(source));
  return StaticView<std::remove_pointer_t<decltype(data)>, First, Rest...>(data);
}

}  // namespace kdispatch
