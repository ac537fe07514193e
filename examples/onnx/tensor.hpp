// A strided tensor whose rank is known only at run time. Transposing, slicing and most reshaping
// only change its strides, so an image stays channels-last for as long as it is in the plug-in.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace examples::onnx {

namespace kd = kdispatch;
using kd::Index;
using Shape = std::vector<Index>;

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (std::size_t axis = 0; axis < shape.size(); ++axis) out << (axis ? ", " : "") << shape[axis];
  return out << ']';
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

enum class Type { Other, Float, Int64, Uint8 };

constexpr Index bytes_of(Type type) {
  return type == Type::Float ? 4 : type == Type::Int64 ? 8 : 1;
}

inline Index volume(const Shape& shape) {
  Index product = 1;
  for (const Index extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(product, extent, &product))
      fail("the shape ", shape, " is negative or too large");
  }
  return product;
}

/// The extents from `begin` up to `end`.
inline Shape part(const Shape& shape, Index begin, Index end) {
  return {shape.begin() + begin, shape.begin() + end};
}

inline Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The order of a row-major tensor's axes. An order lists them from the outermost in memory.
inline Shape row_major(Index rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

inline Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides(shape.size());
  Index stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++])
    strides[*axis] = stride;
  return strides;
}

/// Counts a negative axis from the end.
inline Index checked_axis(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) fail("a tensor of rank ", rank, " has no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

inline Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = result.end() - std::ssize(shorter);
  for (const Index other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) fail("the shapes ", a, " and ", b, " do not broadcast");
    ++extent;
  }
  return result;
}

struct Tensor {
  Type type = Type::Other;  ///< `Other` stands for an optional input that is absent
  std::byte* data = nullptr;
  Shape shape{};
  Shape strides{};
  /// Shared by all views of an intermediate value. It is null where others own the memory.
  std::shared_ptr<void> memory{};

  static Tensor dense(Type type, const void* data, const Shape& shape) {
    return {type, static_cast<std::byte*>(const_cast<void*>(data)), shape,
            dense_strides(shape, row_major(std::ssize(shape)))};
  }

  explicit operator bool() const { return type != Type::Other; }
  Index rank() const { return std::ssize(shape); }
  Index size() const { return volume(shape); }

  template <class T>
  T* elements() const {
    return reinterpret_cast<T*>(data);
  }

  /// The order in which the axes lie in memory.
  Shape order() const {
    Shape axes = row_major(rank());
    const auto key = [&](Index axis) {
      return std::tuple(shape[axis] != 1, shape[axis] != 1 ? -std::abs(strides[axis]) : 0, axis);
    };
    std::ranges::sort(axes, {}, key);
    return axes;
  }

  /// True if the elements lie without gaps, with the axes in this order.
  bool lies_in(const Shape& axes) const {
    const Shape wanted = dense_strides(shape, axes);
    return std::ranges::all_of(axes,
                               [&](Index i) { return shape[i] == 1 || strides[i] == wanted[i]; });
  }
  bool is_row_major() const { return lies_in(row_major(rank())); }

  /// An order for a result with other extents. `order()` puts the axes of extent 1 first, which
  /// would leave the result of a row-major tensor transposed if one of those grew.
  Shape order_if_resized() const { return is_row_major() ? row_major(rank()) : order(); }

  /// True if no other tensor shares the memory, so that a step may write its result there.
  bool is_spare() const { return memory.use_count() == 1 && lies_in(order()); }

  bool broadcasts_to(const Shape& larger) const {
    return shape.size() <= larger.size() &&
           std::equal(shape.rbegin(), shape.rend(), larger.rbegin(),
                      [](Index own, Index other) { return own == 1 || own == other; });
  }

  Tensor broadcast(const Shape& larger) const {
    if (!broadcasts_to(larger)) fail("the shape ", shape, " does not broadcast to ", larger);
    Tensor result{type, data, larger, Shape(larger.size()), memory};
    for (Index axis = 0, added = result.rank() - rank(); axis < rank(); ++axis)
      if (shape[axis] == larger[added + axis]) result.strides[added + axis] = strides[axis];
    return result;
  }

  Tensor permuted(const Shape& axes) const {
    if (!std::ranges::is_permutation(axes, row_major(rank())))
      fail(axes, " is no permutation of the axes of ", shape);
    Tensor result = *this;
    for (Index axis = 0; axis < rank(); ++axis) {
      result.shape[axis] = shape[axes[axis]];
      result.strides[axis] = strides[axes[axis]];
    }
    return result;
  }

  /// Swaps the last two axes.
  Tensor transposed() const {
    Shape axes = row_major(rank());
    std::swap(axes[checked_axis(-2, rank())], axes.back());
    return permuted(axes);
  }

  Tensor sliced(Index axis, Index first, Index count, Index step = 1) const {
    Tensor result = *this;
    result.shape[axis] = count;
    if (count > 1) result.strides[axis] *= step;
    if (result.size() > 0) result.data += first * strides[axis] * bytes_of(type);
    return result;
  }

  /// Keeps one index of an axis, and drops that axis.
  Tensor selected(Index axis, Index index) const {
    Tensor result = sliced(axis, index, 1);
    result.shape.erase(result.shape.begin() + axis);
    result.strides.erase(result.strides.begin() + axis);
    return result;
  }

  Tensor unsqueezed(Index axis) const {
    Tensor result = *this;
    result.shape.insert(result.shape.begin() + axis, 1);
    result.strides.insert(result.strides.begin() + axis, 0);
    return result;
  }

  /// The same elements with other extents, or nothing if no strides can express that.
  std::optional<Tensor> viewed_as(const Shape& wanted) const {
    if (volume(wanted) != size()) fail("the shape ", shape, " cannot become ", wanted);
    Tensor result{type, data, wanted, Shape(wanted.size()), memory};
    if (size() == 0) return result;
    // From the last axis on, each new axis takes its extent from a run of evenly spaced elements.
    Index old_axis = rank(), run = 1, stride = 1;
    for (Index axis = result.rank() - 1; axis >= 0; --axis) {
      while (run % wanted[axis] != 0) {
        if (shape[--old_axis] == 1) continue;
        if (run == 1) stride = strides[old_axis];
        if (strides[old_axis] != run * stride) return std::nullopt;
        run *= shape[old_axis];
      }
      result.strides[axis] = stride;
      stride *= wanted[axis];
      run /= wanted[axis];
    }
    return result;
  }

  /// A view for kdispatch. It gains leading axes of extent 1 if the tensor has too few.
  template <std::size_t Rank, class T = float>
  kd::View<T, Rank> view() const {
    if (shape.size() > Rank) fail("the shape ", shape, " has more than ", Rank, " axes");
    std::array<Index, Rank> extents{}, steps{};
    extents.fill(1);
    std::copy_backward(shape.begin(), shape.end(), extents.end());
    std::copy_backward(strides.begin(), strides.end(), steps.end());
    return kd::view(elements<T>(), extents, steps);
  }

  /// The values of a list of integers, such as a shape.
  Shape integers() const {
    const auto list = view<1, const std::int64_t>();
    Shape values(list.size());
    for (Index i = 0; i < list.size(); ++i) values[i] = list(i);
    return values;
  }
};

/// A tensor of rank 0 that borrows `value`.
inline Tensor scalar(const float& value) { return Tensor::dense(Type::Float, &value, {}); }

/// Calls `body(blocks...)` on parts of the tensors that have at most four axes. The tensors agree
/// in their rank and in the extents of all further axes.
template <class Body, class... Others>
void for_each_block(const Body& body, const Tensor& first, const Others&... others) {
  if (first.rank() <= 4) return body(first, others...);
  for (Index i = 0; i < first.shape[0]; ++i)
    for_each_block(body, first.selected(0, i), others.selected(0, i)...);
}

}  // namespace examples::onnx
