// User ops, dispatchers fixed when compiling, and the variables that hold for the whole process.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <memory>
#include <string>

#include "support/environment.hpp"
#include "support/matmul_case.hpp"

namespace dispatch_test {

namespace kd = kdispatch;
using namespace support;
using enum kd::KernelDispatchPolicy;

struct BothForms {
  static constexpr kd::OpKind kind = kd::user_op_kind(0);
  static constexpr std::string_view name = "both_forms";
  static std::string common(int value) { return printed("common ", value); }
  template <class T>
  static std::string native(T value) {
    return printed("native ", value);
  }
};

struct CommonOnly {
  static constexpr kd::OpKind kind = kd::user_op_kind(31);
  static constexpr std::string_view name = "common_only";
  static int& common(int& total, std::unique_ptr<int> addend) { return total += *addend; }
};

TEST(UserOps, FollowTheDispatchConfig) {
  const auto run = [](const kd::Config& config) {
    return kd::invoke<BothForms>(kd::RuntimeDispatcher{config}, 1);
  };
  EXPECT_EQ(run({}), "native 1");
  EXPECT_EQ(run({.dispatch = {ForceCommon}}), "common 1");
  EXPECT_EQ(run({.dispatch = {ForceNative, {BothForms::kind}}}), "common 1");
  EXPECT_EQ(run({.dispatch = {PreferNative, {CommonOnly::kind, kd::OpKind::Matmul}}}), "native 1");
  EXPECT_EQ(run({.dispatch = {ForceCommon, {BothForms::kind}, {BothForms::kind}}}), "native 1");
  EXPECT_EQ(run({.path = kd::Path::Common}), "common 1");
  EXPECT_EQ(run({.path = kd::Path::Tiled}), "native 1");
}

TEST(UserOps, AFormThatTheConfigRulesOutIsNotInstantiated) {
  struct Unprintable {
    operator int() const { return 2; }
    // The native form prints its argument, which would be ambiguous.
    operator float() const { return 3; }
  };
  constexpr kd::Config common{.dispatch = {.force_common_kinds = {BothForms::kind}}};
  EXPECT_EQ(kd::invoke<BothForms>(kd::Dispatcher<common>{}, Unprintable{}), "common 2");
}

struct Sealed final {
  static constexpr kd::OpKind kind = kd::user_op_kind(1);
  static constexpr std::string_view name = "sealed";
  static int common() { return 1; }
  static int native() { return 2; }
};

TEST(UserOps, NeedNoDispatcherAndMayBeFinal) {
  EXPECT_EQ(kd::invoke<BothForms>(1), "native 1");
  EXPECT_EQ(kd::invoke<Sealed>(), 2);
}

TEST(UserOps, ForwardArgumentsAndResults) {
  int total = 1;
  EXPECT_EQ(&kd::invoke<CommonOnly>(kd::Dispatcher<>{}, total, std::make_unique<int>(2)), &total);
  EXPECT_EQ(total, 3);
}

TEST(UserOps, ForcingAMissingNativeFormIsAnError) {
  int total = 0;
  for (const kd::KernelDispatchConfig& dispatch :
       {kd::KernelDispatchConfig{ForceNative}, {.force_native_kinds = {CommonOnly::kind}}}) {
    const kd::RuntimeDispatcher dispatcher{{.dispatch = dispatch}};
    EXPECT_TRUE(
        refuses([&] { kd::invoke<CommonOnly>(dispatcher, total, std::make_unique<int>(2)); },
                {"common_only", "native"}));
  }
  EXPECT_EQ(total, 0);
}

template <kd::Config config>
void check_static_dispatcher() {
  constexpr kd::Dispatcher<config> dispatcher;
  constexpr kd::MatmulProblem problem{.m = 300, .n = 300, .k = 300};
  EXPECT_EQ(printed(dispatcher.plan(problem)),
            printed(kd::RuntimeDispatcher{config}.plan(problem)));

  Random random(1);
  for (const Index rows : {2, 70}) {
    const MatmulOperands<float> product(random, {.m = rows, .n = 80, .k = 90});
    const Values expected = product.expected();
    kd::matmul(dispatcher, product.a.input(), product.b.input(), product.c.view());
    EXPECT_TRUE(holds(product.c, expected)) << config;

    const Tensor<float, 4> x(random, {1, 2, rows, 8});
    const Tensor<float, 4> out(random, {1, 2, rows, 8});
    kd::sdpa(dispatcher, x.view(), x.view(), x.view(), out.view());
    EXPECT_TRUE(holds(out, reference::sdpa(x.view(), x.view(), x.view()), 1e-5)) << config;
  }
}

TEST(StaticDispatchers, PlanAndRunLikeTheRuntimeOne) {
  check_static_dispatcher<kd::Config{}>();
  check_static_dispatcher<kd::Config{.path = kd::Path::Tiled, .max_threads = 1}>();
  check_static_dispatcher<kd::Config{.dispatch = {.force_common_kinds = {kd::OpKind::Sdpa}}}>();
}

// These variables are read once, so each test runs its calls in a new process.

[[noreturn]] void call_ops_and_exit(const kd::Config& config) {
  const kd::RuntimeDispatcher dispatcher{config};
  const std::array<float, 12> input{};
  std::array<float, 8> output{};
  try {
    kd::matmul(dispatcher, kd::view(input, {1, 2, 3}), kd::view(input, {1, 3, 4}),
               kd::view(output, {1, 2, 4}));
    kd::invoke<BothForms>(dispatcher, 1);
    const auto x = kd::view(input, {1, 1, 2, 4});
    kd::sdpa(dispatcher, x, x, x, kd::view(output, {1, 1, 2, 4}));
  } catch (const kd::Error& error) {
    std::cerr << error.what();
    std::_Exit(1);
  }
  std::_Exit(0);
}

TEST(ProcessDeathTest, VerboseLogsALineForEachCall) {
  const ScopedVariable verbose("KDISPATCH_VERBOSE", "1");
  EXPECT_EXIT(call_ops_and_exit({}), testing::ExitedWithCode(0),
              "^kdispatch: matmul m=2 n=4 k=3 [^\n]* [|] Simd threads=1 [^\n]* [|] [0-9.]+ us\n"
              "kdispatch: both_forms [^\n]* us\n"
              "kdispatch: sdpa [^\n]* us\n$");
}

TEST(ProcessDeathTest, CommonAttentionDispatchesItsPartsInTurn) {
  const ScopedVariable verbose("KDISPATCH_VERBOSE", "1");
  const kd::Config config{.dispatch = {PreferNative, {kd::OpKind::Sdpa, kd::OpKind::Softmax}}};
  EXPECT_EXIT(call_ops_and_exit(config), testing::ExitedWithCode(0),
              "matmul [^\n]* Simd [^\n]*\n[^\n]*softmax [^\n]* Common [^\n]*\n"
              "[^\n]*matmul [^\n]* Simd [^\n]*\n[^\n]*sdpa [^\n]* Common ");
}

TEST(ProcessDeathTest, NothingIsLoggedUnlessAsked) {
  const ScopedVariable verbose("KDISPATCH_VERBOSE", "0");
  EXPECT_EXIT(call_ops_and_exit({}), testing::ExitedWithCode(0), "^$");
}

TEST(ProcessDeathTest, AnUnknownTargetListsTheValidOnes) {
  const ScopedVariable target("KDISPATCH_TARGET", "avx9");
  EXPECT_EXIT(call_ops_and_exit({}), testing::ExitedWithCode(1),
              "KDISPATCH_TARGET.*avx9.*scalar, sse4, avx2, avx512, neon");
}

TEST(ProcessDeathTest, TheTargetCapsTheInstructionSet) {
  const ScopedVariable target("KDISPATCH_TARGET", " Scalar ");
  EXPECT_EXIT(std::_Exit(kd::Machine::detect().isa == kd::Isa::Scalar ? 0 : 1),
              testing::ExitedWithCode(0), "");
}

}  // namespace dispatch_test
