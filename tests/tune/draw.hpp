// Random problems and damaged texts.
#pragma once

#include <gtest/gtest.h>

#include <kdispatch/plan/tuning_entry.hpp>
#include <string>
#include <string_view>

#include "support/random.hpp"

namespace support {

namespace kd = kdispatch;

template <class Enum>
Enum draw_up_to(Random& random, Enum last) {
  return static_cast<Enum>(random.between(0, static_cast<Index>(last)));
}

inline kd::TunableProblem draw_problem(Random& random) {
  const auto size = [&](Index most) { return random.between(1, most); };
  if (random.one_in(2)) {
    return kd::MatmulProblem{size(5000),
                             size(5000),
                             size(2000),
                             size(3),
                             draw_up_to(random, kd::ElementType::Q4),
                             draw_up_to(random, kd::Layout::Strided),
                             draw_up_to(random, kd::Layout::Packed),
                             random.one_in(2)};
  }
  const Index groups = size(3);
  if (random.one_in(2)) {
    const auto causal = draw_up_to(random, kd::Causal::BottomRight);
    const Index window = causal == kd::Causal::None ? 0 : size(9) - 1;
    return kd::SdpaProblem{size(3),  groups * size(4), groups, size(99), size(99),
                           size(64), size(64),         causal, window};
  }
  return kd::ConvProblem{size(3),
                         groups * size(9),
                         groups * size(9),
                         {9 + size(50), 9 + size(50)},
                         {size(5), size(5)},
                         {size(3), size(3)},
                         {size(3) - 1, size(3), size(3), size(3)},
                         {size(2), size(2)},
                         groups,
                         draw_up_to(random, kd::ImageLayout::Strided),
                         draw_up_to(random, kd::ConvWeightsForm::PackedWithWinograd)};
}

inline std::string mutated(Random& random, std::string text) {
  for (Index edits = random.between(1, 3); edits > 0; --edits) {
    const auto at = static_cast<std::size_t>(random.between(0, std::ssize(text)));
    const std::string piece =
        random.one_in(4)
            ? std::string(1, static_cast<char>(random.between(0, 255)))
            : random.among<const char*>({"", "0", "7", "-", "\"", ",", ".", "\n", "|", "=", "x",
                                         "#", "e9", "[", "{", "\\", " ", "9223372036854775806"});
    text.replace(at, static_cast<std::size_t>(random.between(0, 2)), piece);
  }
  return text;
}

/// Whether `body` throws an `Error` whose message holds `words`.
template <class Body>
testing::AssertionResult fails_with(std::string_view words, const Body& body) {
  try {
    body();
  } catch (const kd::Error& error) {
    const bool found = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(found) << "expected '" << words << "' in: " << error.what();
  }
  return testing::AssertionFailure() << "no error, expected '" << words << "'";
}

}  // namespace support
