// Built with -fno-exceptions -fno-rtti, kernels and all.
#include <gtest/gtest.h>
#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tuning_file.hpp>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "neighbours/products.hpp"

#if defined(__cpp_exceptions) || defined(__cpp_rtti)
#error "this file tests a build without exceptions and RTTI"
#endif

#define EXPECT_ABORT(statement, message) \
  EXPECT_EXIT(statement, testing::KilledBySignal(SIGABRT), "^kdispatch: " message)

namespace neighbours {
namespace {

class NoExceptions : public testing::Test {
 protected:
  NoExceptions() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~NoExceptions() override { std::filesystem::remove(file_); }

  /// Saves a tuning file of one entry, and replaces `from` in its text.
  void save(const std::string& from = "", const std::string& to = "") const {
    std::filesystem::remove(file_);
    const kd::TuningEntry entry{kd::MatmulProblem{.m = 70, .n = 90, .k = 110},
                                {.path = kd::Path::Tiled}};
    kd::save_tuning(file_, {&entry, 1});
    std::ifstream in(file_);
    std::string text(std::istreambuf_iterator<char>{in}, {});
    std::ofstream(file_) << text.replace(text.find(from), from.size(), to);
  }

  const std::string file_ = "no_exceptions.json";
};

TEST_F(NoExceptions, GoodCallsWork) {
  EXPECT_TRUE(multiplies({}));
  EXPECT_TRUE(multiplies(on_blas));
  save();
  EXPECT_EQ(kd::load_tuning(file_).entries().size(), 1U);
}

TEST_F(NoExceptions, BadInputPrintsItsMessage) {
  std::vector<float> x(6);
  std::vector<float> y(6);
  const kd::RuntimeDispatcher dispatcher{{}};
  EXPECT_ABORT(
      kd::matmul(dispatcher, kd::view(x, {2, 3}), kd::view(x, {2, 3}), kd::view(y, {2, 3})),
      "matmul: ");
  EXPECT_ABORT(kd::par_for(100, 1, [&](std::size_t, std::size_t) { kd::view(x, {7}); }), "view: ");
}

TEST_F(NoExceptions, SoDoesAFailedAllocation) {
  const float one = 1;
  // The heap refuses the first, and the size of the second overflows.
  for (const kd::Index extent : {kd::Index{1} << 27, kd::Index{1} << 30})
    EXPECT_ABORT(kd::pack_weights(kd::view(&one, {extent, extent}, {0, 0})), "out of memory");
}

TEST_F(NoExceptions, ABadTuningFileIsNamed) {
  EXPECT_ABORT(kd::load_tuning("missing.json"), "missing.json: cannot read");
  save("{", "{,");
  EXPECT_ABORT(kd::load_tuning(file_), "no_exceptions.json: the file is damaged");
  save("\"Tiled\"", "7");
  EXPECT_ABORT(kd::load_tuning(file_), "no_exceptions.json: entries.0..choice.path is 7");
  save("\"grid_x\": 0", "\"grid_x\": 1");
  EXPECT_ABORT(kd::load_tuning(file_), "no_exceptions.json: entries.0.: ");
  save();
  kd::load_tuning(file_);
  EXPECT_ABORT(kd::par_for(-1, [](std::size_t, std::size_t) {}), "par_for: ");
}

}  // namespace
}  // namespace neighbours
