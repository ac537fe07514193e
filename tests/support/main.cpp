// The entry point of the test programs, and their operator new.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <new>
#include <string_view>

#include "support/allocations.hpp"
#include "support/checks.hpp"
#include "support/pages.hpp"

// Out of line, or GCC pairs an inlined `free` with `new` and warns.
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  support::note_allocation(bytes);
  const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  void* const memory = support::aligned_bytes(std::max<std::size_t>(bytes, 1), boundary);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  return operator new (bytes, std::align_val_t{alignof(std::max_align_t)});
}

// The sanitizers replace this form too, and would not pair their own with our delete.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { support::free_bytes(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

namespace {

constexpr int skipped = 77;

/// Other spellings are left to the tests of KDISPATCH_TARGET, which must meet them first.
bool cpu_lacks(std::string_view target) {
  const auto& names = kdispatch::detail::isa_names;
  return std::find(names.begin(), names.end(), target) != names.end() &&
         support::printed(kdispatch::Machine::detect().isa) != target;
}

}  // namespace

int main(int argc, char** argv) {
  const char* const target = std::getenv("KDISPATCH_TARGET");
  if (target != nullptr && cpu_lacks(target)) {
    std::cout << "This CPU lacks " << target << ".\n";
    return skipped;
  }
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // oneTBB does not survive a bare fork
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
