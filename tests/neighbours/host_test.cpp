// A program that links neither oneTBB nor a BLAS, and loads plug-ins that do. A plug-in that stays
// loaded would spoil the next test, so ctest runs each in a process of its own.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <kdispatch/plan/plan.hpp>
#include <stdexcept>
#include <thread>

#include "neighbours/plugin.hpp"

namespace neighbours {
namespace {

class Loaded {
 public:
  explicit Loaded(const char* path, int scope = RTLD_LOCAL)
      : handle_(dlopen(path, RTLD_NOW | scope)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { dlclose(handle_); }

  const Plugin* operator->() const { return static_cast<const Plugin*>(dlsym(handle_, "plugin")); }

 private:
  void* handle_;
};

bool is_loaded(const char* path) {
  void* const handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  return handle != nullptr && dlclose(handle) == 0;
}

/// On a thread that ends, since a thread's scratch would keep the plug-in loaded by itself.
void use_and_close(const char* path, bool (*const Plugin::*test)()) {
  const Loaded plugin(path);
  std::thread([&] { EXPECT_TRUE((plugin.operator->()->*test)()); }).join();
}

TEST(Plugin, UnloadsAfterSerialCalls) {
  for (int round = 0; round < 2; ++round) {
    use_and_close(FIRST_PLUGIN, &Plugin::serial);
    EXPECT_FALSE(is_loaded(FIRST_PLUGIN));
  }
}

TEST(Plugin, StaysAfterItHasStartedThreads) {
  if (Loaded(FIRST_PLUGIN)->threads() == 1) GTEST_SKIP() << "there is one CPU";
  for (int round = 0; round < 3; ++round) {
    for (const char* path : {FIRST_PLUGIN, SECOND_PLUGIN}) {
      use_and_close(path, &Plugin::on_threads);
      EXPECT_TRUE(is_loaded(path));
    }
  }
}

TEST(Plugin, StaysAfterItHasCalledTheBlas) {
  use_and_close(FIRST_PLUGIN, &Plugin::on_blas);
  EXPECT_TRUE(is_loaded(FIRST_PLUGIN));
}

TEST(Plugin, TwoCopiesRunAtOnce) {
  const Loaded first(FIRST_PLUGIN, RTLD_GLOBAL);
  const Loaded second(SECOND_PLUGIN, RTLD_GLOBAL);
  ASSERT_NE(first->pack, second->pack);
  const auto work = [](const Loaded& plugin) {
    for (int round = 0; round < 3; ++round) EXPECT_TRUE(plugin->on_threads() && plugin->on_blas());
  };
  std::thread other([&] { work(second); });
  work(first);
  other.join();
}

TEST(Plugin, WeightsAndErrorsPassBetweenCopies) {
  const Loaded first(FIRST_PLUGIN);
  const Loaded second(SECOND_PLUGIN);
  for (const int rows : {1, 24}) EXPECT_TRUE(second->use_packed(first->pack().get(), rows));
  EXPECT_TRUE(first->use_filter(second->pack().get()));
  EXPECT_THROW(first->bad_call(), kdispatch::Error);
  EXPECT_THROW(second->bad_call(), kdispatch::Error);
}

TEST(Plugin, WeightsOfAnotherInstructionSetAreRefused) {
  const Loaded first(FIRST_PLUGIN);
  const Loaded second(SECOND_PLUGIN);
  if (!first->has_vectors()) GTEST_SKIP() << "there is one instruction set";
  const auto wide = first->pack();
  setenv("KDISPATCH_TARGET", "scalar", 1);
  const auto narrow = second->pack();
  for (const int rows : {1, 24}) {
    EXPECT_THROW(second->use_packed(wide.get(), rows), kdispatch::Error);
    EXPECT_THROW(first->use_packed(narrow.get(), rows), kdispatch::Error);
  }
  EXPECT_THROW(second->use_filter(wide.get()), kdispatch::Error);
  EXPECT_THROW(first->use_filter(narrow.get()), kdispatch::Error);
}

}  // namespace
}  // namespace neighbours
