// How a call fails: with an exception or, in a build without them, with a message and an abort.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <new>
#include <sstream>
#include <string>
#include <string_view>

#include "kdispatch/base/error.hpp"

namespace kdispatch::detail {

#ifndef __cpp_exceptions
/// The innermost `naming_place` that this thread is in.
struct FailurePlace {
  std::string_view name;
  const FailurePlace* outer;
};
inline thread_local const FailurePlace* failure_place = nullptr;

[[noreturn, gnu::cold, gnu::noinline]] inline void abort_with(std::string message) {
  for (const FailurePlace* place = failure_place; place != nullptr; place = place->outer)
    message.insert(0, ": ").insert(0, place->name);
  (void)std::fprintf(stderr, "kdispatch: %s\n", message.c_str());
  (void)std::fflush(stderr);
  std::abort();
}
#endif

/// Kept out of line so that a check costs its caller one branch.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
#ifdef __cpp_exceptions
  throw Error(message.str());
#else
  abort_with(message.str());
#endif
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_to_allocate() {
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  abort_with("out of memory");
#endif
}

/// Returns `body()`. If that fails, its message starts with `place`.
template <class Body>
auto naming_place(std::string_view place, const Body& body) {
#ifdef __cpp_exceptions
  try {
    return body();
  } catch (const Error& error) {
    fail(place, ": ", error.what());
  }
#else
  struct Entered : FailurePlace {
    ~Entered() { failure_place = outer; }
  };
  const Entered entered{{place, failure_place}};
  failure_place = &entered;
  return body();
#endif
}

}  // namespace kdispatch::detail
