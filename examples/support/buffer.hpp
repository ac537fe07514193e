// Memory for activations, and views of vectors.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace examples {

template <class T>
struct CacheAligned {
  using value_type = T;
  static constexpr std::align_val_t alignment{64};

  CacheAligned() = default;
  template <class Other>
  explicit CacheAligned(const CacheAligned<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), alignment));
  }
  void deallocate(T* memory, std::size_t /*count*/) { ::operator delete(memory, alignment); }
  bool operator==(const CacheAligned&) const = default;
};

/// Views need no alignment, but vectors that straddle two cache lines are slower to load and store.
using Buffer = std::vector<float, CacheAligned<float>>;

/// The start of the buffer, which grows if it must.
inline kdispatch::View<float, 2> matrix(Buffer& buffer, std::int64_t rows, std::int64_t columns) {
  buffer.resize(std::max<std::size_t>(buffer.size(), rows * columns));
  return kdispatch::view(buffer, {rows, columns});
}

template <class T>
kdispatch::View<const T, 1> all_of(const std::vector<T>& values) {
  return kdispatch::view(values, {values.size()});
}

}  // namespace examples
