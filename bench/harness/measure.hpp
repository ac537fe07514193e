// Checks one way of computing a case against the reference, then times it.
#pragma once

#include <functional>
#include <string>

#include "harness/case.hpp"
#include "harness/errors.hpp"

namespace bench {

// A case's operands and its reference in double precision.
class Workload {
 public:
  virtual ~Workload() = default;

  // How many copies of the streamed operands the calls cycle through.
  virtual Index copies() const { return 1; }
  virtual void poison_output() = 0;
  // Compares a sample of the outputs with the reference, and checks that all of them are finite.
  virtual Errors errors() const = 0;
};

// Makes the given number of calls. The loop is on the inside, so a call costs no indirection.
using Calls = std::function<void(Index count)>;

// Wall seconds a call, in the fastest of a few repetitions that together take about `seconds`:
// other work on the machine only ever adds time. `estimate` is a guess at one call's time.
double time_calls(const Calls& calls, double estimate, double seconds);

// Returns the seconds that it reported, or infinity for a wrong result.
double measure_calls(const Case& spec, const std::string& method, Workload& workload,
                     const Calls& calls, const std::function<void()>& fetch_output);

// `call(copy)` computes the case once. If it leaves its result elsewhere than in the workload's
// output, `fetch_output` brings it there, untimed.
template <class Call>
void measure(const Case& spec, const std::string& method, Workload& workload, Call call,
             const std::function<void()>& fetch_output = {}) {
  Index next_copy = 0;
  const auto calls = [&](Index count) {
    const Index copies = workload.copies();
    Index copy = next_copy;
    for (Index i = 0; i < count; ++i) {
      call(copy);
      asm volatile("" ::: "memory");  // an inlined call must not be hoisted out of the loop
      if (++copy == copies) copy = 0;
    }
    next_copy = copy;
  };
  measure_calls(spec, method, workload, calls, fetch_output);
}

}  // namespace bench
