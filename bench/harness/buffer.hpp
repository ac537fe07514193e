// Operands: the same values at the same place in a page, for every contestant.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>
#include <vector>

#include "harness/case.hpp"

namespace bench {

constexpr std::uint32_t scramble(std::uint32_t bits) {
  bits = (bits ^ (bits >> 15)) * 0x9E3779B1U;
  bits = (bits ^ (bits >> 13)) * 0x85EBCA77U;
  return bits ^ (bits >> 16);
}

// The offset of an element in an image of [batch, channels / block, height, width, block]. `plane`
// counts the channels of all the batch's items.
constexpr Index image_offset(Index plane, Index pixel, Index pixels, Index block) {
  return (plane / block * pixels + pixel) * block + plane % block;
}

template <class T>
class Buffer {
 public:
  // Element i is `value_at(i)`. `operand` (0 to 7) picks a whole number of cache lines into a page,
  // so that a call's operands don't alias each other in the caches.
  template <std::invocable<Index> ValueAt>
  Buffer(Index size, std::uint32_t operand, ValueAt value_at)
      : storage_(::operator new (size * sizeof(T) + page_bytes, std::align_val_t{page_bytes})),
        data_(static_cast<T*>(storage_.get()) + operand * 7 * 64 / sizeof(T)),
        size_(size) {
    for (Index i = 0; i < size; ++i) data_[i] = value_at(i);
  }

  // Holds values in [-scale, scale), which `operand` picks too.
  Buffer(Index size, std::uint32_t operand, T scale = 1)
      : Buffer(size, operand, [seed = scramble(operand + 1), step = scale / T(1U << 31)](Index i) {
          return step * T(static_cast<std::int32_t>(scramble(seed + std::uint32_t(i))));
        }) {}

  T* data() const { return data_; }
  Index size() const { return size_; }
  T& operator[](Index i) const { return data_[i]; }

  void poison() { std::fill_n(data_, size_, std::numeric_limits<T>::quiet_NaN()); }
  Index count_finite() const {
    return std::count_if(data_, data_ + size_, [](T value) { return std::isfinite(value); });
  }

 private:
  static constexpr std::size_t page_bytes = 4096;
  struct Free {
    void operator()(void* storage) const {
      ::operator delete (storage, std::align_val_t{page_bytes});
    }
  };

  std::unique_ptr<void, Free> storage_;
  T* data_;
  Index size_;
};

// Equal buffers. Calls cycle through them when an operand must come from memory, not a cache.
template <class T>
std::vector<Buffer<T>> make_copies(Index copies, Index size, std::uint32_t operand) {
  std::vector<Buffer<T>> buffers;
  for (Index copy = 0; copy < copies; ++copy) buffers.emplace_back(size, operand);
  return buffers;
}

// The first and last of `total` positions and scattered others; all of them if they are few.
inline std::vector<Index> sample_positions(Index total, Index samples) {
  std::vector<Index> positions;
  for (Index i = 0; i < std::min(total, samples); ++i) {
    positions.push_back(total <= samples ? i : scramble(std::uint32_t(i)) % total);
  }
  positions.back() = total - 1;
  return positions;
}

}  // namespace bench
