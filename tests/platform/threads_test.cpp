// A thread's own memory, up to the thread's end.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <kdispatch/detail/runtime/per_thread.hpp>
#include <kdispatch/detail/runtime/scratch.hpp>

#include "support/threads.hpp"

namespace {

namespace detail = kdispatch::detail;

std::atomic<int> ended_whole{0};

struct Probe {
  ~Probe() { ended_whole += self == this && uses == 2 ? 1 : 0; }

  Probe* self = this;
  int uses = 0;
};

TEST(PerThread, EachThreadHasItsOwnAndEndsItWhole) {
  const int before = ended_whole;
  support::on_threads(20, [](int /*thread*/) {
    ++detail::per_thread<Probe>()->uses;
    ++detail::per_thread<Probe>()->uses;
  });
  EXPECT_EQ(ended_whole - before, 20);
}

std::atomic<int> late_leases{0};

TEST(PerThread, ADestructorThatOutlivesTheScratchStillGetsSome) {
  struct Late {
    ~Late() {
      const detail::Lease lease(1000);
      lease.data()[999] = std::byte{1};
      ++late_leases;
    }
  };
  const int before = late_leases;
  support::on_threads(4, [](int /*thread*/) {
    thread_local const Late late;
    const detail::Lease lease(5000);
  });
  EXPECT_EQ(late_leases - before, 4);
}

TEST(Buffers, AreAlignedToLinesAndLargeOnesToHugePages) {
  for (const kdispatch::Index bytes : {1, 100, 5000, 2 << 20, 5 << 20}) {
    const auto buffer = detail::allocate<char>(bytes);
    const auto address = reinterpret_cast<std::uintptr_t>(buffer.get());
    EXPECT_EQ(address % (bytes >= detail::huge_page ? detail::huge_page : 64), 0U) << bytes;
  }
}

}  // namespace
