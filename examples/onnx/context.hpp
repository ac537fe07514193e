// What an op needs while it runs: the dispatcher, and memory for its result.
#pragma once

#include <optional>
#include <utility>

#include "onnx/runtime.hpp"

namespace examples::onnx {

/// Copies between tensors of one shape, with any strides. Both hold floats, or both integers.
inline void copy(const kd::RuntimeDispatcher& on, const Tensor& from, const Tensor& to) {
  const auto copy_block = [&](const Tensor& x, const Tensor& y) {
    if (y.type == Type::Float) return kd::copy(on, x.view<4>(), y.view<4>());
    kd::copy(x.view<4, std::int64_t>(), y.view<4, std::int64_t>());
  };
  const Shape order = to.order();
  for_each_block(copy_block, from.permuted(order), to.permuted(order));
}

struct Context {
  const kd::RuntimeDispatcher& on;
  Ort::KernelContext kernel;
  OrtAllocator* allocator;  ///< the session's arena
  /// Set if the result is this output of the partition, so that it may be written there at once.
  std::optional<std::size_t> output{};

  /// The context for a value that is not yet the op's result.
  Context inner() const { return {on, kernel, allocator}; }

  /// ONNX Runtime's memory for the `output`. It is always row-major.
  Tensor allocate_output(const Shape& shape, Type type) const {
    return Tensor::dense(type, kernel.GetOutput(*output, shape).GetTensorMutableRawData(), shape);
  }

  Tensor allocate(const Shape& shape, const Shape& order, Type type = Type::Float) const {
    const Index bytes = volume({volume(shape), bytes_of(type)});
    Tensor result{type, nullptr, shape, dense_strides(shape, order)};
    if (output && result.is_row_major()) return allocate_output(shape, type);
    void* const data = allocator->Alloc(allocator, std::max<Index>(bytes, 1));
    if (data == nullptr) throw std::bad_alloc();
    result.memory = {data, [arena = allocator](void* memory) { arena->Free(arena, memory); }};
    result.data = static_cast<std::byte*>(data);
    return result;
  }

  Tensor allocate(const Shape& shape, Type type = Type::Float) const {
    return allocate(shape, row_major(std::ssize(shape)), type);
  }

  /// True if the result may take the place of `x`, which is likely to be in the cache.
  bool may_overwrite(const Tensor& x) const {
    return x.is_spare() && !(output && x.is_row_major());
  }

  /// Memory with the shape and the order of `x`, which may be `x` itself.
  Tensor allocate_like(const Tensor& x) const {
    return may_overwrite(x) ? x : allocate(x.shape, x.order());
  }

  /// A view of `x` if there is one, and otherwise a copy.
  Tensor reshaped(const Tensor& x, const Shape& shape) const {
    if (std::optional<Tensor> view = x.viewed_as(shape)) return std::move(*view);
    Tensor y = allocate(shape, x.type);
    copy(on, x, *y.viewed_as(x.shape));
    return y;
  }
};

}  // namespace examples::onnx
