#pragma once

#include <cstddef>

namespace bench {

struct Allocations {
  std::size_t count = 0;
  std::size_t bytes = 0;
};

// All that the program's threads have asked of operator new.
Allocations allocations_so_far();

}  // namespace bench
