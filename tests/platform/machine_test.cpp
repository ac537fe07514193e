// What is found out about the computer: this one, and others from what their systems answered.
#include <gtest/gtest.h>

#include <cstring>
#include <kdispatch/detail/runtime/apple.hpp>
#include <kdispatch/detail/runtime/best_isa.hpp>
#include <kdispatch/detail/runtime/cpu.hpp>
#include <kdispatch/detail/runtime/system.hpp>
#include <kdispatch/detail/runtime/windows.hpp>
#include <kdispatch/kdispatch.hpp>
#include <map>
#include <thread>

#include "support/checks.hpp"

namespace {

namespace kd = kdispatch;
using kd::Index;
using Caches = std::array<Index, 3>;

constexpr Index kib = 1 << 10;
constexpr Index mib = 1 << 20;

struct Mac {
  std::string model;
  std::map<std::string, Index> numbers;

  Mac but(const std::string& other_model, std::map<std::string, Index> changes) const {
    changes.insert(numbers.begin(), numbers.end());
    return {other_model, changes};
  }
};

// From listings of `sysctl hw` that the owners of such Macs have published.
const Mac m1_on_macos_11{"Apple M1",
                         {{"physicalcpu", 8},
                          {"logicalcpu", 8},
                          {"l1dcachesize", 65536},
                          {"l2cachesize", 4194304},
                          {"optional.armv8_2_fhm", 1}}};
const Mac m1 = m1_on_macos_11.but("Apple M1", {{"perflevel0.physicalcpu", 4},
                                               {"perflevel0.logicalcpu", 4},
                                               {"perflevel0.l1dcachesize", 131072},
                                               {"perflevel0.l2cachesize", 12582912},
                                               {"perflevel0.cpusperl2", 4},
                                               {"perflevel1.l1dcachesize", 65536},
                                               {"perflevel1.l2cachesize", 4194304},
                                               {"optional.arm.FEAT_DotProd", 1},
                                               {"optional.arm.FEAT_I8MM", 0},
                                               {"optional.arm.FEAT_BF16", 0}});
const Mac m1_pro = m1.but(
    "Apple M1 Pro",
    {{"perflevel0.physicalcpu", 6}, {"perflevel0.logicalcpu", 6}, {"perflevel0.cpusperl2", 3}});
const Mac m2 = m1.but("Apple M2", {{"perflevel0.l2cachesize", 16777216},
                                   {"optional.arm.FEAT_I8MM", 1},
                                   {"optional.arm.FEAT_BF16", 1}});
const Mac intel{"Intel(R) Core(TM) i7-9750H CPU @ 2.60GHz",
                {{"physicalcpu", 6},
                 {"logicalcpu", 12},
                 {"l1dcachesize", 32768},
                 {"l2cachesize", 262144},
                 {"l3cachesize", 12582912}}};

const Mac* asked = nullptr;

/// As on a Mac, only the plain cache sizes have 64 bits.
int recorded(const char* name, void* value, std::size_t* size, void* /*new_value*/,
             std::size_t /*new_size*/) {
  const auto answer = [&](const void* from, std::size_t bytes) {
    if (bytes > *size) return -1;
    std::memcpy(value, from, *size = bytes);
    return 0;
  };
  const std::string key = name;
  if (key == "machdep.cpu.brand_string")
    return answer(asked->model.c_str(), asked->model.size() + 1);
  const auto found = asked->numbers.find(key.substr(3));
  if (!key.starts_with("hw.") || found == asked->numbers.end()) return -1;
  return answer(&found->second, key.starts_with("hw.l") && key.ends_with("cachesize") ? 8 : 4);
}

Caches caches_of(const Mac& mac) {
  asked = &mac;
  const auto at = [](int level) { return kd::detail::apple_cache_bytes(recorded, level); };
  return {at(1), at(2), at(3)};
}

std::array<bool, 3> extensions_of(const Mac& mac) {
  asked = &mac;
  const auto found = kd::detail::apple_features(
      [](const char* name) { return kd::detail::apple_number(recorded, name); });
  return {found.byte_dot, found.i8mm, found.bfloat16_dot};
}

TEST(RecordedMac, HasThePerformanceCoresCaches) {
  EXPECT_EQ(caches_of(m1), (Caches{128 * kib, 3 * mib, 12 * mib}));
  EXPECT_EQ(caches_of(m1_pro), (Caches{128 * kib, 4 * mib, 12 * mib}));
  EXPECT_EQ(caches_of(m2), (Caches{128 * kib, 4 * mib, 16 * mib}));
}

TEST(RecordedMac, WithoutPerformanceLevelsHasThePlainCaches) {
  EXPECT_EQ(caches_of(intel), (Caches{32 * kib, 256 * kib, 12 * mib}));
  EXPECT_EQ(caches_of(m1_on_macos_11), (Caches{64 * kib, 4 * mib, 0}));
  EXPECT_EQ(caches_of({}), Caches{});
}

TEST(RecordedMac, TwoThreadsOfOneCoreDoNotHalveItsCache) {
  EXPECT_EQ(caches_of(intel.but("", {{"perflevel0.cpusperl2", 2}})), caches_of(intel));
}

TEST(RecordedMac, HasItsExtensions) {
  EXPECT_EQ(extensions_of(m1_on_macos_11), (std::array{true, false, false}));
  EXPECT_EQ(extensions_of(m1), (std::array{true, false, false}));
  EXPECT_EQ(extensions_of(m2), (std::array{true, true, true}));
  EXPECT_EQ(extensions_of({}), (std::array{false, false, false}));
}

TEST(RecordedMac, TakesAccelerateForRawWeightsFromTheThresholdUp) {
  const Caches caches = caches_of(m2);
  const kd::Machine mac{8,
                        caches[0],
                        caches[1],
                        caches[2],
                        kd::Isa::Neon,
                        0,
                        {true, true, true},
                        kd::Cpu(kd::detail::cpu_row_of({kd::detail::CpuVendor::Apple}).name)};
  kd::Config config{.kernel = kd::kernel_config_for(kd::CpuArch::AppleSilicon)};
  const Index rows = config.kernel.neon_seq_threshold;
  const auto path = [&](const auto& problem) { return kd::plan(config, problem, mac).path; };
  const kd::Path blas = kd::detail::has_blas ? kd::Path::Blas : kd::Path::Tiled;
  using Matmul = kd::MatmulProblem;
  EXPECT_EQ(path(Matmul{rows - 1, 768, 768}), kd::Path::Simd);
  EXPECT_EQ(path(Matmul{rows, 768, 768}), blas);
  EXPECT_EQ(path(Matmul{rows, 768, 768, 1, kd::ElementType::F64}), blas);
  EXPECT_EQ(path(Matmul{rows, 768, 768, 1, kd::ElementType::F16}), kd::Path::Tiled);
  EXPECT_EQ(path(Matmul{.m = rows, .n = 768, .k = 768, .b = kd::Layout::Packed}), kd::Path::Tiled);
  EXPECT_EQ(path(kd::SdpaProblem{.queries = 512, .head_dim = 64}), kd::Path::Tiled);
  EXPECT_NE(kd::detail::is_small(config, rows, 16, 16, kd::ElementType::F32, mac),
            kd::detail::has_blas);
  EXPECT_TRUE(kd::detail::is_small(config, rows, 16, 16, kd::ElementType::F32, mac, true));
  const kd::AttentionBlockProblem block{.seq = rows, .model_dim = 768, .heads = 12, .head_dim = 64};
  EXPECT_TRUE(kd::detail::plan_op(config, block, mac, {.raw_floats = false}).fused);
  config.reproducible = true;
  EXPECT_EQ(path(Matmul{rows, 768, 768}), kd::Path::Tiled);
}

TEST(RecordedMac, HasItsModel) {
  for (const Mac* mac : {&m1, &m2, &intel}) {
    asked = mac;
    EXPECT_EQ(kd::detail::apple_cpu_model(recorded), mac->model);
  }
}

TEST(WindowsAnswers, CountTheAllowedCpusOrElseAllGroups) {
  constexpr std::uint64_t full = ~std::uint64_t{0};
  EXPECT_EQ(kd::detail::windows_cpus(0xFF, 0xFF, 8), 8);
  EXPECT_EQ(kd::detail::windows_cpus(0x15, 0xFF, 8), 3);
  EXPECT_EQ(kd::detail::windows_cpus(full << 24, full, 128), 40);
  EXPECT_EQ(kd::detail::windows_cpus(full, full, 128), 128);
  EXPECT_EQ(kd::detail::windows_cpus(0, 0, 96), 96);
}

TEST(WindowsAnswers, GiveTheDataCachesOfTheFirstCpu) {
  // A core, the caches of an efficiency core, and then those of the first core.
  const kd::detail::win32::ProcessorRecord records[] = {
      {0x003, 0, 1, 0, 0, 0, 0},          {0x100, 2, 1, 8, 64, 32 * kib, 2},
      {0xF00, 2, 2, 16, 64, 4 * mib, 0},  {0x003, 2, 1, 8, 64, 32 * kib, 1},
      {0x003, 2, 1, 12, 64, 48 * kib, 2}, {0x003, 2, 2, 16, 64, 2 * mib, 0},
      {0xFFF, 2, 3, 12, 64, 36 * mib, 0}};
  const auto at = [&](int level) { return kd::detail::windows_cache_bytes(records, level); };
  EXPECT_EQ((Caches{at(1), at(2), at(3)}), (Caches{48 * kib, 2 * mib, 36 * mib}));
  EXPECT_EQ(at(4), 0);
}

#ifdef KDISPATCH_HAS_CPUID
// They decide only on a CPU without AES, so on any other Highway can check them.
TEST(ThisMachine, HasTheX86FeaturesThatHighwayFinds) {
  const kd::detail::X86Features cpu = kd::detail::x86_features();
  if (!cpu.aes_and_clmul) GTEST_SKIP() << "Highway reports no vectors here";
  const std::int64_t targets = hwy::SupportedTargets();
  EXPECT_EQ(cpu.sse4, (targets & HWY_SSE4) != 0);
  EXPECT_EQ(cpu.avx2, (targets & HWY_AVX2) != 0);
  EXPECT_EQ(cpu.avx512, (targets & HWY_AVX3) != 0);
}
#endif

TEST(ThisMachine, HasCpusAndAModel) {
  const int threads = kd::Machine::detect().threads;
  EXPECT_GE(threads, 1);
  EXPECT_LE(threads, static_cast<int>(std::thread::hardware_concurrency()));
  const std::string model = kd::detail::cpu_model();
  ASSERT_NE(model, "unknown");
  EXPECT_TRUE(model.front() != ' ' && model.back() != ' ') << model;
}

}  // namespace
