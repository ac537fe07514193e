// How far the sampled outputs of a call are from their reference in double precision.
#pragma once

#include <algorithm>
#include <cmath>

namespace bench {

class Errors {
 public:
  // For a result that is judged as a whole, such as a transcript. `worst` is as below.
  static Errors overall(double worst) {
    Errors errors;
    errors.worst_ = worst;
    return errors;
  }

  // For a result in which some output is unwritten or is not finite.
  static Errors incomplete() { return overall(INFINITY); }

  void add(double found, double exact, double tolerance) {
    worst_ = std::max(worst_, std::abs(found - exact) / tolerance);
    difference_squares_ += (found - exact) * (found - exact);
    exact_squares_ += exact * exact;
  }

  // The largest error, as a multiple of its output's tolerance.
  double worst() const { return worst_; }

  bool has_samples() const { return exact_squares_ > 0; }

  // The root mean square of the errors over that of the exact outputs. Infinite without samples.
  double relative_rms() const {
    return has_samples() ? std::sqrt(difference_squares_ / exact_squares_) : INFINITY;
  }

 private:
  double worst_ = 0;
  double difference_squares_ = 0;
  double exact_squares_ = 0;
};

}  // namespace bench
