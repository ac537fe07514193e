#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <kdispatch/kdispatch.hpp>

#include "differential/problem.hpp"

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  const char* const target = std::getenv("KDISPATCH_TARGET");
  if (target != nullptr && differential::text(kdispatch::Machine::detect().isa) != target) {
    std::cout << "This CPU lacks " << target << ".\n";
    return skipped;
  }
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // each starts a new process
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
