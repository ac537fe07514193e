// The tables of micro-kernels and of CPUs: which rows the planner picks, and how a plan names them.
#include <gtest/gtest.h>

#include <kdispatch/detail/runtime/cpu.hpp>
#include <kdispatch/kdispatch.hpp>
#include <set>

#include "support/checks.hpp"

namespace tables_test {

namespace kd = kdispatch;
namespace detail = kdispatch::detail;
using namespace support;
using enum kd::ElementType;
using kd::Isa;

constexpr kd::CpuFeatures dot{.byte_dot = true};
constexpr kd::CpuFeatures all_features{true, true, true};

std::string kernel_of(kd::ElementType type, bool rounds, Isa isa, kd::CpuFeatures features = {}) {
  const kd::MatmulProblem problem{.m = 64,
                                  .n = 1024,
                                  .k = 1024,
                                  .type = type,
                                  .b = kd::Layout::Packed,
                                  .quantize_activations = rounds};
  const std::string plan = printed(kd::plan({}, problem, {.isa = isa, .features = features}));
  const std::size_t first = plan.find("kernel=") + 7;
  return plan.substr(first, plan.find(' ', first) - first);
}

TEST(KernelTable, APlanNamesTheRowForTheFormatAndTheCpu) {
  EXPECT_EQ(kernel_of(F32, false, Isa::Avx2), "f32_fma_avx2_6x16");
  EXPECT_EQ(kernel_of(F64, false, Isa::Avx512), "f64_fma_avx512_6x32");
  EXPECT_EQ(kernel_of(Q4, true, Isa::Avx2), "q4_pairs_avx2_5x16");
  EXPECT_EQ(kernel_of(Q4_K, true, Isa::Avx2), "q4_k_pairs_avx2_6x16");
  EXPECT_EQ(kernel_of(Q4_K, true, Isa::Avx512, dot), "q4_k_vnni_avx512_6x32");
  EXPECT_EQ(kernel_of(Q4_K, false, Isa::Avx512, dot), "q4_k_expanded_avx512_6x64");
  EXPECT_EQ(kernel_of(Q4_K, true, Isa::Neon), "q4_k_widening_neon_4x16");
  EXPECT_EQ(kernel_of(Q4_K, true, Isa::Neon, dot), "q4_k_sdot_neon_4x16");
  EXPECT_EQ(kernel_of(Q4_K, true, Isa::Neon, all_features), "q4_k_i8mm_neon_4x16");
  EXPECT_EQ(kernel_of(IQ4_NL, true, Isa::Avx2), "iq4_nl_digits_avx2_2x16");
  EXPECT_EQ(kernel_of(I8, false, Isa::Avx2), "i8_shorts_avx2_5x16");
  EXPECT_EQ(kernel_of(BF16, true, Isa::Avx512), "bf16_fma_avx512_6x64");
  EXPECT_EQ(kernel_of(BF16, false, Isa::Avx512, all_features), "bf16_fma_avx512_6x64");
  EXPECT_EQ(kernel_of(BF16, true, Isa::Avx512, all_features), "bf16_bfdot_avx512_6x64");
}

TEST(KernelTable, TheCpuPicksTheTileForSixteenBitCodes) {
  const auto kernel = [](Isa isa, kd::CpuFeatures features, const char* cpu) {
    return printed(kd::plan({.precision = kd::Precision::Fast}, kd::MatmulProblem{512, 512, 512},
                            {.isa = isa, .features = features, .cpu = kd::Cpu(cpu)}));
  };
  EXPECT_TRUE(mentions(kernel(Isa::Avx2, {}, "generic"), {"kernel=q16_fip_avx2"}));
  EXPECT_TRUE(mentions(kernel(Isa::Avx512, dot, "sapphire_rapids"), {"kernel=q16_vnni_avx512"}));
  EXPECT_TRUE(mentions(kernel(Isa::Avx512, dot, "zen5"), {"kernel=q16_vnni_fip_avx512"}));
}

TEST(KernelTable, ConvolutionAndAttentionTakeTheIntegerRow) {
  const kd::QuantizedConvProblem conv{{1, 64, 64, 28, 3}, true};
  EXPECT_TRUE(mentions(printed(kd::plan({}, conv, {.features = dot})), {"on=i8_vnni_avx2"}));
  EXPECT_TRUE(mentions(printed(kd::plan({}, conv, {})), {"on=i8_shorts_avx2"}));
  const kd::SdpaProblem sdpa{.queries = 256, .head_dim = 64};
  EXPECT_TRUE(mentions(printed(detail::plan_op({}, sdpa, {.features = dot}, {.may_round = true})),
                       {"on=i8_vnni_avx2"}));
}

TEST(KernelTable, EveryShapeIsPickedSomewhereAndNeverWithoutItsFeatures) {
  std::set<std::pair<int, Isa>> picked;
  Random random(1);
  for (int round = 0; round < 40000; ++round) {
    const auto type =
        static_cast<kd::ElementType>(random.between(0, std::ssize(detail::formats) - 1));
    const kd::Machine machine{.isa = static_cast<Isa>(random.between(0, 4)),
                              .features = random.among({kd::CpuFeatures{}, dot, all_features}),
                              .cpu = kd::Cpu(random.among({"generic", "zen5"}))};
    const kd::MatmulProblem problem{
        .m = random.among({1, 64}),
        .n = 512,
        .k = 512,
        .type = type,
        .b = detail::is_quantized(type)
                 ? kd::Layout::Packed
                 : random.among({kd::Layout::RowMajor, kd::Layout::ColumnMajor}),
        .quantize_activations = random.one_in(2)};
    detail::MatmulFacts facts = detail::usual_facts(problem);
    facts.seven_bits = random.one_in(2);
    facts.coarse = type == Q8 && random.one_in(2);
    const detail::KernelChoice kernel =
        detail::plan_op({.reproducible = random.one_in(2)}, problem, machine, facts)
            .schedule.kernel;
    ASSERT_TRUE(machine.features.include(kernel->needs)) << kernel;
    picked.emplace(kernel.row, kernel.isa);
  }
  for (std::size_t row = 0; row < detail::micro_kernels.size(); ++row) {
    for (const Isa isa : {Isa::Scalar, Isa::Sse4, Isa::Avx2, Isa::Avx512, Isa::Neon})
      EXPECT_EQ(picked.contains({row, isa}), detail::micro_kernels[row].on(isa).mr > 0)
          << row << ' ' << isa;
  }
}

TEST(CpuTable, FindsARowByVendorAndModel) {
  constexpr unsigned amd = 0x68747541;
  constexpr unsigned intel = 0x756E6547;
  const auto name = [](unsigned vendor, unsigned signature) {
    return detail::cpu_row_of(detail::x86_cpu_id(vendor, signature)).name;
  };
  EXPECT_EQ(name(amd, 0xA00F11), "generic");  // Zen 3
  EXPECT_EQ(name(amd, 0xA10F11), "zen4");
  EXPECT_EQ(name(amd, 0xB00F21), "zen5");
  EXPECT_EQ(name(intel, 0x50657), "skylake_server");
  EXPECT_EQ(name(intel, 0x806F8), "sapphire_rapids");
  EXPECT_EQ(name(intel, 0xB0671), "generic");  // Raptor Lake, whose L2 is as large
  EXPECT_EQ(name(0, 0x806F8), "generic");
  EXPECT_THROW(kd::Cpu("zen 5"), kd::Error);
}

TEST(CpuTable, TheRowAndNotTheCacheDecidesHowBIsRead) {
  const auto schedule = [](const char* cpu) {
    const kd::Machine machine{.l2_bytes = 2 << 20, .isa = Isa::Avx512, .cpu = kd::Cpu(cpu)};
    return kd::plan({}, kd::MatmulProblem{100, 768, 3072}, machine).schedule;
  };
  EXPECT_TRUE(schedule("generic").packs_b);
  EXPECT_FALSE(schedule("sapphire_rapids").packs_b);
  EXPECT_EQ(schedule("sapphire_rapids").distance, 0);
  EXPECT_GT(schedule("zen5").distance, 0);
}

// Only a platform's own row may prefer the BLAS, or a default dispatcher would not reference it.
TEST(CpuTable, NoRowThatCpuidFindsPrefersTheBlas) {
  for (const detail::CpuVendor vendor :
       {detail::CpuVendor::Unknown, detail::CpuVendor::Amd, detail::CpuVendor::Intel}) {
    for (int id = 0; id < 32 * 256; ++id)
      ASSERT_FALSE(detail::cpu_row_of({vendor, id / 256, id % 256}).matmul.blas_is_faster) << id;
  }
}

}  // namespace tables_test
