// The configs, and what is read from the environment and the operating system.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <kdispatch/kdispatch.hpp>
#include <set>
#include <string>

#include "kdispatch/detail/runtime/system.hpp"
#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/environment.hpp"

namespace config_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::KernelDispatchPolicy;

TEST(Config, EveryFieldIsComparedAndPrinted) {
  const Configs configs{{},
                        {.kernel = {.neon_seq_threshold = 777}},
                        {.kernel = {.par_grain = 777}},
                        {.kernel = {.par_threshold = 777}},
                        {.kernel = {.fuse_attn_threshold = 777}},
                        {.dispatch = {.policy = ForceCommon}},
                        {.dispatch = {.force_common_kinds = {kd::OpKind::Sdpa}}},
                        {.dispatch = {.force_native_kinds = {kd::OpKind::Sdpa}}},
                        {.tile = {.grid_x = 7}},
                        {.tile = {.grid_y = 7}},
                        {.tile = {.per_core_m = 7}},
                        {.tile = {.per_core_n = 7}},
                        {.tile = {.in0_block_w = 7}},
                        {.tile = {.out_subblock_h = 7}},
                        {.tile = {.out_subblock_w = 7}},
                        {.load = load_combinations[1]},
                        {.load = load_combinations[2]},
                        {.unit = kd::UnitStrategy::inferred(kd::TileSizeSelection::MinTileSize)},
                        {.unit = kd::UnitStrategy::fixed(kd::UnitTiling::Wide)},
                        {.unit = kd::UnitStrategy::fixed(kd::UnitTiling::Tall)},
                        {.path = kd::Path::Tiled},
                        {.max_threads = 7},
                        {.reproducible = true},
                        {.precision = kd::Precision::Fast}};
  for (const kd::Config& a : configs) {
    for (const kd::Config& b : configs) {
      EXPECT_EQ(a == b, &a == &b) << a << '\n' << b;
      EXPECT_EQ(printed(a) == printed(b), &a == &b) << a << '\n' << b;
    }
  }
}

TEST(Config, PrintsNamesNotNumbers) {
  const kd::Config config{.dispatch = {ForceNative, {kd::OpKind::LayerNorm, kd::user_op_kind(3)}},
                          .path = kd::Path::Tiled};
  EXPECT_TRUE(mentions(printed(config), {"policy=force_native", "{layer_norm,user_op_3}",
                                         "path=Tiled", "reproducible=false", "precision=full"}));
  EXPECT_TRUE(mentions(printed(kd::Config{.precision = kd::Precision::Fast}), {"precision=fast"}));
}

TEST(Config, DefaultsFollowTheArchitecture) {
  EXPECT_EQ(kd::kernel_config_for(kd::CpuArch::AppleSilicon),
            (kd::KernelConfig{32, 64, 30000, 64}));
  EXPECT_EQ(kd::kernel_config_for(kd::CpuArch::Arm), (kd::KernelConfig{24, 32, 20000, 48}));
  EXPECT_EQ(kd::kernel_config_for(kd::CpuArch::X86_64), (kd::KernelConfig{40, 2048, 20000, 16}));
  EXPECT_EQ(kd::kernel_config_for(kd::CpuArch::Other), (kd::KernelConfig{16, 16, 10000, 16}));
  EXPECT_EQ(kd::KernelConfig{}, kd::kernel_config_for(kd::detail::host_arch));
}

TEST(Config, BadOnesAreRefused) {
  const auto refused = [](const kd::Config& config, std::string_view phrase) {
    const auto result = refuses([&] { (void)kd::RuntimeDispatcher{config}; }, {"config", phrase});
    return result ? refuses([&] { kd::plan(config, kd::MatmulProblem{}, {}); }, {phrase}) : result;
  };
  EXPECT_TRUE(refused({.kernel = {.neon_seq_threshold = -1}}, "neon_seq_threshold must"));
  EXPECT_TRUE(refused({.kernel = {.par_grain = 0}}, "par_grain must"));
  EXPECT_TRUE(refused({.kernel = {.par_threshold = -1}}, "par_threshold must"));
  EXPECT_TRUE(refused({.kernel = {.fuse_attn_threshold = -1}}, "fuse_attn_threshold must"));
  EXPECT_TRUE(refused({.max_threads = -1}, "max_threads must"));
  EXPECT_TRUE(refused({.tile = {.grid_x = 2}}, "all zero or all positive"));
  EXPECT_TRUE(refused({.tile = {1, 1, 1, 1, -1, 1, 1}}, "all zero or all positive"));
  EXPECT_TRUE(refused({.path = kd::Path{9}}, "enum"));
  EXPECT_TRUE(refused({.precision = kd::Precision{2}}, "enum"));
  EXPECT_TRUE(refused({.path = kd::Path::Blas, .reproducible = true}, "reproducible rules out"));
  EXPECT_TRUE(refuses([] { kd::user_op_kind(32); }, {"32", "0 to 31"}));
  EXPECT_TRUE(refuses([] { kd::user_op_kind(-1); }, {"-1", "0 to 31"}));
}

int loaders_by_search(kd::LoadSpecializationConfig load, int main_flow, int lhs, int rhs) {
  constexpr auto loaded = kd::SpecializationTensorConfig::LoadFlowOnly;
  if (load.lhs != loaded && load.rhs != loaded) return 0;
  int best = 1;
  for (int count = 1; count <= std::max(lhs, rhs); ++count) {
    if ((load.lhs == loaded && lhs % count != 0) || (load.rhs == loaded && rhs % count != 0))
      continue;
    if (std::abs(count - main_flow) <= std::abs(best - main_flow)) best = count;
  }
  return best;
}

TEST(LoadSpecialization, RolesAgreeWithBruteForce) {
  for (const auto load : load_combinations) {
    for (int main_flow = 1; main_flow <= 40; ++main_flow) {
      for (int lhs = 1; lhs <= 36; ++lhs) {
        for (int rhs = 1; rhs <= 36; ++rhs) {
          ASSERT_EQ(load.to_plane_roles(main_flow, {lhs, rhs}),
                    (kd::PlaneRoles{main_flow, loaders_by_search(load, main_flow, lhs, rhs)}))
              << load << ' ' << lhs << ' ' << rhs;
        }
      }
    }
  }
}

TEST(LoadSpecialization, EachSideHasOneRole) {
  std::string sides;
  for (const auto load : load_combinations) {
    const kd::SpecializedLoadingSides roles(load);
    sides += printed(roles.main_flow, '/', roles.load_only, ' ');
  }
  EXPECT_EQ(sides, "both/none rhs/lhs lhs/rhs none/both ");
}

class FromEnv : public testing::Test {
 protected:
  const ScopedVariable policy{"KDISPATCH_POLICY", nullptr};
  const ScopedVariable common{"KDISPATCH_FORCE_COMMON", nullptr};
  const ScopedVariable native{"KDISPATCH_FORCE_NATIVE", nullptr};
  const ScopedVariable threads{"KDISPATCH_NUM_THREADS", nullptr};
  const ScopedVariable precision{"KDISPATCH_PRECISION", nullptr};
};

TEST_F(FromEnv, UnsetAndBlankGiveTheDefaults) {
  EXPECT_EQ(kd::Config::from_env(), kd::Config{});
  for (const ScopedVariable* variable : {&policy, &common, &native, &threads, &precision})
    variable->set(" ");
  EXPECT_EQ(kd::Config::from_env(), kd::Config{});
}

TEST_F(FromEnv, SpellingIsForgiving) {
  common.set(",Layer-Norm , ,SDPA,");
  native.set("matmul");
  threads.set(" 3 ");
  const kd::Config expected{
      .dispatch = {ForceCommon, {kd::OpKind::LayerNorm, kd::OpKind::Sdpa}, {kd::OpKind::Matmul}},
      .max_threads = 3};
  for (const char* spelling : {"force_common", "FORCE-COMMON", " Force Common ", "ForceCommon"}) {
    policy.set(spelling);
    EXPECT_EQ(kd::Config::from_env(), expected) << spelling;
  }
}

TEST_F(FromEnv, ThePrecisionIsFullOrFast) {
  for (const char* spelling : {"fast", " FAST "}) {
    precision.set(spelling);
    EXPECT_EQ(kd::Config::from_env(), kd::Config{.precision = kd::Precision::Fast}) << spelling;
    EXPECT_EQ(kd::RuntimeDispatcher{}.config().precision, kd::Precision::Full);
  }
  precision.set("Full");
  EXPECT_EQ(kd::Config::from_env(), kd::Config{});
  precision.set("tf32");
  EXPECT_TRUE(
      refuses([] { kd::Config::from_env(); }, {"KDISPATCH_PRECISION", "tf32", "full", "fast"}));
}

struct Splat {
  static constexpr kd::OpKind kind = kd::user_op_kind(5);
  static constexpr std::string_view name = "splat";
};

TEST_F(FromEnv, ListsMayNameUserOps) {
  common.set("add,Splat");
  EXPECT_EQ(kd::Config::from_env<Splat>().dispatch.force_common_kinds,
            (kd::OpKindSet{kd::OpKind::Add, Splat::kind}));
}

struct OwnGroupNorm : Splat {
  static constexpr std::string_view name = "group_norm";
};

TEST_F(FromEnv, AUserOpKeepsANameThatOneOfOursHasToo) {
  common.set("Group-Norm");
  EXPECT_EQ(kd::Config::from_env<OwnGroupNorm>().dispatch.force_common_kinds,
            (kd::OpKindSet{kd::OpKind::GroupNorm, Splat::kind}));
}

TEST_F(FromEnv, AnUnknownWordListsTheValidOnes) {
  const auto read = [] { kd::Config::from_env(); };
  for (const char* text : {"two", "-1", "2x", "1.5", "99999999999999999999"}) {
    threads.set(text);
    EXPECT_TRUE(refuses(read, {"KDISPATCH_NUM_THREADS", text}));
  }
  threads.set(nullptr);
  native.set("matmul,gemm");
  EXPECT_TRUE(refuses(read, {"KDISPATCH_FORCE_NATIVE", "gemm", "softmax", "rms_norm"}));
  native.set(nullptr);
  policy.set("fast");
  EXPECT_TRUE(refuses(read, {"KDISPATCH_POLICY", "fast", "prefer_native", "force_native"}));
}

class Cgroups : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const char* name, const char* text) const {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  Index limit(const char* membership) const {
    return kd::detail::cgroup_cpu_limit(membership, root_);
  }

  static constexpr Index unlimited = std::numeric_limits<Index>::max();

 private:
  std::string root_ = testing::TempDir() + "kdispatch-XXXXXX";
};

TEST_F(Cgroups, Version2TakesTheTightestQuotaOfAllParents) {
  write("/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(limit("0::/pod/job\n"), unlimited);
  write("/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(limit("0::/pod/job\n"), 3);
  write("/cpu.max", "5000 100000\n");
  EXPECT_EQ(limit("0::/pod/job\n"), 1);
  EXPECT_EQ(limit("0::/\n"), 1);
}

TEST_F(Cgroups, Version1ReadsOnlyTheCpuController) {
  write("/cpu/job/cpu.cfs_period_us", "100000\n");
  write("/cpu/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(limit("4:cpu,cpuacct:/job\n"), unlimited);
  write("/cpu/job/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(limit("5:memory:/other\n4:cpu,cpuacct:/job"), 4);
  EXPECT_EQ(limit("3:cpuset:/job\n"), unlimited);
}

TEST_F(Cgroups, NonsenseMeansNoLimit) {
  write("/cpu.max", "100000 0\n");
  for (const char* membership : {"", "\n\n", "nonsense", "0::", "0::/missing\n"}) {
    EXPECT_EQ(limit(membership), unlimited) << membership;
  }
}

TEST(Machine, DetectsThreadsAndCaches) {
  const kd::Machine machine = kd::Machine::detect();
  EXPECT_GE(machine.threads, 1);
  EXPECT_LE(machine.threads, sysconf(_SC_NPROCESSORS_ONLN));
  EXPECT_GE(machine.l1_bytes, 16 << 10);
  EXPECT_GT(machine.l2_bytes, machine.l1_bytes);
}

}  // namespace config_test
