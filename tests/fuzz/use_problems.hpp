#pragma once

#include <array>
#include <kdispatch/kdispatch.hpp>
#include <sstream>
#include <variant>

#include "fuzz/target.hpp"

namespace fuzz {

namespace kd = kdispatch;

/// Plans the problem and prints the plan, as a call with KDISPATCH_VERBOSE does. `number` picks a
/// made-up machine, so that what the fuzzer finds does not depend on the real one.
inline void plan(const kd::RuntimeDispatcher& dispatcher, const kd::TunableProblem& problem,
                 std::size_t number) {
  kd::detail::Call call(dispatcher);
  call.machine = {.threads = std::array{1, 6, 192}[number % 3],
                  .l2_bytes = kd::Index{512} << (number % 2 == 0 ? 10 : 12),
                  .isa = static_cast<kd::Isa>(number % kd::detail::isa_names.size())};
  std::ostringstream line;
  std::visit([&](const auto& one) { line << one << call.plan(one); }, problem);
}

}  // namespace fuzz
