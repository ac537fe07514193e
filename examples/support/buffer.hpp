// Memory for activations.
#pragma once

#include <cstddef>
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

}  // namespace examples
