#pragma once

#include <stdexcept>

namespace kdispatch {

// libc++ matches a catch by address, so shared objects with hidden visibility must share the type.
#ifdef _WIN32
#define KDISPATCH_VISIBLE
#else
#define KDISPATCH_VISIBLE [[gnu::visibility("default")]]
#endif

/// Thrown for bad input, before anything is written. Without exceptions, its message is printed
/// and the program aborts.
class KDISPATCH_VISIBLE Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

#undef KDISPATCH_VISIBLE

}  // namespace kdispatch
