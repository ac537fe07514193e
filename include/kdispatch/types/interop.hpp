// Views of other libraries' arrays, found by their members: kdispatch includes none of them.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kdispatch/types/view.hpp"

namespace kdispatch {

namespace detail {

/// Eigen's matrices, arrays, maps and blocks.
template <class Source>
concept EigenLike = requires(Source& source) {
  { source.data() } -> Pointer;
  source.rows();
  source.cols();
  source.rowStride();
  source.colStride();
};

/// `std::mdspan` and its relatives, over a plain pointer.
template <class Source>
concept MdspanLike = requires(Source& source) {
  { source.data_handle() } -> Pointer;
  std::remove_cvref_t<Source>::rank();
  source.extent(0);
  source.stride(0);
};

}  // namespace detail

/// A view of an Eigen matrix, array, map or block. It has rank 1 for what is a vector when
/// compiling, else rank 2.
template <detail::EigenLike Source>
auto view(Source&& source) {
  using Plain = std::remove_cvref_t<Source>;
  using T = std::remove_pointer_t<decltype(source.data())>;
  if constexpr (requires(Plain & plain) {
                  plain.conservativeResize(1, 1);
                }) {  // only owners can do that
    static_assert(std::is_lvalue_reference_v<Source>,
                  "kdispatch: a view of a temporary matrix would dangle");
  }
  if constexpr (requires { requires Plain::IsVectorAtCompileTime != 0; }) {
    return View<T, 1>(source.data(), {source.size()}, {source.innerStride()});
  } else {
    return View<T, 2>(source.data(), {source.rows(), source.cols()},
                      {source.rowStride(), source.colStride()});
  }
}

/// A view of a `std::mdspan`, or of a type with the same members.
template <detail::MdspanLike Source>
auto view(const Source& source) {
  constexpr std::size_t rank = Source::rank();
  detail::Indices<rank> extents{};
  detail::Indices<rank> strides{};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = detail::AnyInteger(source.extent(axis)).value;
    strides[axis] = detail::AnyInteger(source.stride(axis)).value;
  }
  using T = std::remove_pointer_t<std::remove_cvref_t<decltype(source.data_handle())>>;
  return View<T, rank>(source.data_handle(), extents, strides);
}

}  // namespace kdispatch
