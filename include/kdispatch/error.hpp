#pragma once

#include <stdexcept>

namespace kdispatch {

/// Thrown for bad input, before anything is written.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kdispatch
