// Carries an exception from a worker thread to the caller. A thread pool need not support
// exceptions (OpenMP does not), so none may pass through one.
#pragma once

#include <atomic>
#include <exception>

namespace kdispatch::detail {

/// Keeps the first exception that any worker throws.
class FirstError {
 public:
  /// Calls `body()`, unless an earlier one has thrown.
  template <class Body>
  void guard(const Body& body) noexcept {
    if (failed_.load(std::memory_order_relaxed)) return;
#ifdef __cpp_exceptions
    try {
      body();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
#else
    body();
#endif
  }

  /// The caller calls this after the workers have joined.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

}  // namespace kdispatch::detail
