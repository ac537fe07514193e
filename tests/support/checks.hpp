// Predicates for EXPECT_TRUE that explain a failure.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <sstream>
#include <string>
#include <string_view>

#include "support/tensor.hpp"

namespace support {

template <class T>
inline constexpr double epsilon = std::numeric_limits<T>::epsilon();

using RealTypes = testing::Types<float, double>;

template <class... Parts>
std::string printed(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

template <class Agree>
testing::AssertionResult all_agree(const Values& found, const Values& expected, Agree agree) {
  if (found.size() != expected.size()) {
    return testing::AssertionFailure() << found.size() << " values, expected " << expected.size();
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (agree(found[i], expected[i])) continue;
    return testing::AssertionFailure() << "element " << i << " of " << found.size() << " is "
                                       << found[i] << ", expected " << expected[i];
  }
  return testing::AssertionSuccess();
}

/// Within `tolerance * (1 + |expected|)`. An infinity or a NaN must be met by the same.
inline testing::AssertionResult near(const Values& found, const Values& expected,
                                     double tolerance) {
  return all_agree(found, expected, [=](double x, double y) {
    if (!std::isfinite(y)) return std::isnan(y) ? std::isnan(x) : x == y;
    return std::abs(x - y) <= tolerance * (1 + std::abs(y));
  });
}

inline testing::AssertionResult same_bits(const Values& found, const Values& expected) {
  return all_agree(found, expected, [](double x, double y) {
    return std::bit_cast<std::uint64_t>(x) == std::bit_cast<std::uint64_t>(y);
  });
}

/// Whether `output` is near `expected`, with nothing written around its elements.
template <class T, std::size_t Rank>
testing::AssertionResult holds(const Tensor<T, Rank>& output, const Values& expected,
                               double tolerance = 0) {
  if (!output.gaps_untouched()) return testing::AssertionFailure() << "a gap was written";
  return near(output.values(), expected, tolerance);
}

using Phrases = std::initializer_list<std::string_view>;

inline testing::AssertionResult mentions(std::string_view text, Phrases phrases) {
  for (const std::string_view phrase : phrases) {
    if (text.find(phrase) != std::string_view::npos) continue;
    return testing::AssertionFailure() << '"' << text << "\" does not mention \"" << phrase << '"';
  }
  return testing::AssertionSuccess();
}

/// Whether `call` throws an `Error` that mentions each of `phrases`.
inline testing::AssertionResult refuses(const std::function<void()>& call, Phrases phrases) {
  try {
    call();
  } catch (const kdispatch::Error& error) {
    return mentions(error.what(), phrases);
  }
  return testing::AssertionFailure() << "no Error was thrown";
}

}  // namespace support
