// Our view of Windows, against windows.h. That comes both after some of our headers and before
// others.
#ifdef _WIN32
#include <kdispatch/detail/runtime/per_thread.hpp>
#include <kdispatch/detail/simd/stack_alignment.hpp>
#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tune/files.hpp>

#if defined(_WINDOWS_) || defined(_WINDEF_)
#error "kdispatch has included windows.h"
#endif

#include <gtest/gtest.h>
#include <windows.h>

#include <kdispatch/detail/runtime/system.hpp>
#include <numeric>

namespace {

namespace kd = kdispatch;
using Ours = kd::detail::win32::ProcessorRecord;
using Theirs = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;

static_assert(sizeof(Ours) == sizeof(Theirs));
static_assert(offsetof(Ours, relation) == offsetof(Theirs, Relationship));
static_assert(offsetof(Ours, level) == offsetof(Theirs, Cache.Level));
static_assert(offsetof(Ours, bytes) == offsetof(Theirs, Cache.Size));
static_assert(offsetof(Ours, type) == offsetof(Theirs, Cache.Type));
static_assert(Ours::of_a_cache == RelationCache && Ours::for_instructions == CacheInstruction);

TEST(Windows, TheCpusAreThoseThatTheProcessMayUse) {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  ASSERT_TRUE(GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all));
  EXPECT_GE(kd::Machine::detect().threads, std::popcount(allowed));
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), std::bit_floor(allowed)));
  EXPECT_EQ(kd::Machine::detect().threads, 1);
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), allowed));
}

TEST(Windows, TheCachesAreFound) {
  EXPECT_GT(kd::detail::cache_bytes(1, 0), 0);
  EXPECT_GT(kd::detail::cache_bytes(2, 0), kd::detail::cache_bytes(1, 0));
}

TEST(Windows, AFileThatStaysOpenIsLeftWholeAndNoDraftRemains) {
  namespace fs = std::filesystem;
  const fs::path folder =
      fs::temp_directory_path() / ("kdispatch-" + std::to_string(GetCurrentProcessId()));
  fs::create_directory(folder);
  const fs::path path = folder / "held";
  kd::detail::replace_file(path, [] { return "old"; });
  const HANDLE held = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                  nullptr, OPEN_EXISTING, 0, nullptr);
  EXPECT_THROW(kd::detail::replace_file(path, [] { return "new"; }), kd::Error);
  CloseHandle(held);
  EXPECT_EQ(kd::detail::read_file(path, 1), "old");
  EXPECT_EQ(fs::remove_all(folder), 2U);
}

#ifndef __clang__
// Debian's GCC is patched to write no such moves, so they are written here as others would.
TEST(Windows, AlignedMovesAreAssembledAsUnalignedOnes) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP();
  alignas(64) std::array<int, 96> cells{};
  std::iota(cells.begin(), cells.end(), 0);
  asm volatile(
      "vmovaps 4(%0), %%ymm0\n vmovapd %%ymm0, 68(%0)\n"
      "vmovdqa 4(%0,%1,4), %%ymm0\n vmovdqa %%ymm0, 132(%0)\n vzeroupper" ::"r"(cells.data()),
      "r"(kd::Index{2})
      : "xmm0", "memory");
  EXPECT_EQ(cells[17], 1);
  EXPECT_EQ(cells[33], 3);
  if (!__builtin_cpu_supports("avx512f")) return;
  asm volatile(
      "kxnorw %%k1, %%k1, %%k1\n vmovdqa32 16(%0), %%zmm0%{%%k1%}%{z%}\n"
      "vmovdqa64 %%zmm0, 260(%0)\n vzeroupper" ::"r"(cells.data())
      : "xmm0", "memory");
  EXPECT_EQ(cells[65], 4);
}
#endif

}  // namespace
#endif
