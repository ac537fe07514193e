#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <kdispatch/kdispatch.hpp>
#include <random>

namespace support {

using kdispatch::Index;

/// Draws the same values with every standard library, which the standard distributions do not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  Index between(Index low, Index high) {
    return low + static_cast<Index>(engine_() % static_cast<std::uint64_t>(high - low + 1));
  }

  /// In [-1, 1).
  double real() { return static_cast<double>(engine_() >> 11) * 0x1p-52 - 1; }

  bool one_in(Index count) { return between(1, count) == 1; }

  template <class Choices>
  auto among(const Choices& choices) {
    return std::data(choices)[between(0, std::ssize(choices) - 1)];
  }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return among<std::initializer_list<T>>(choices);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace support
