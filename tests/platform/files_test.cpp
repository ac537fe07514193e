// Tuning files and saved weights, in a folder whose name no single code page can spell.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tuning_file.hpp>
#include <random>

#include "support/checks.hpp"
#include "support/threads.hpp"

namespace {

namespace kd = kdispatch;
namespace fs = std::filesystem;
using namespace support;
using Entries = std::vector<kd::TuningEntry>;

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(fs::create_directories(folder)); }
  void TearDown() override { fs::remove_all(root); }

  void save(Index m, Index n) const {
    kd::save_tuning(path, Entries{{kd::MatmulProblem{m, n, 1}}});
  }
  std::size_t entries() const { return kd::load_tuning(path).entries().size(); }
  auto files() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path root =
      fs::temp_directory_path() / ("kdispatch-" + std::to_string(std::random_device()()));
  fs::path folder = root / u8"Zo\u00EB \u6A21\u578B \U0001F642";
  fs::path path = folder / u8"\u0444\u0430\u0439\u043B.json";
};

TEST_F(Files, ATuningFileIsMadeAndThenReplaced) {
  const Entries large{{kd::MatmulProblem{1 << 14, 3, 5}, {kd::Path::Tiled, 2}}};
  const kd::KernelConfig kernel{1, 2, Index{1} << 40, 4};
  kd::save_tuning(path, large, kernel);
  save(1, 2);
  const kd::LoadedTuning loaded = kd::load_tuning(path);
  ASSERT_EQ(loaded.entries().size(), 2U);
  EXPECT_EQ(loaded.entries()[0], large[0]);
  EXPECT_EQ(loaded.kernel, kernel);
  EXPECT_TRUE(fs::exists(path));
  EXPECT_EQ(files(), 1);
}

TEST_F(Files, APathMayBeRelative) {
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  EXPECT_NO_THROW(kd::save_tuning(path.filename(), {}));
  fs::current_path(before);
  EXPECT_EQ(entries(), 0U);
}

TEST_F(Files, WritersAndReadersAtOnceLoseNothing) {
  save(9, 9);
  on_threads(3, [&](int thread) {
    for (Index m = 1; m <= 5; ++m) EXPECT_NO_THROW(thread > 0 ? save(m, thread) : (void)entries());
  });
  EXPECT_EQ(entries(), 11U);
  EXPECT_EQ(files(), 1);
}

TEST_F(Files, ASaveOutlastsABriefReader) {
  save(1, 1);
  std::ifstream reader(path);
  on_threads(2, [&](int thread) {
    if (thread == 0) return reader.close();
    EXPECT_NO_THROW(save(2, 2));
  });
  EXPECT_EQ(entries(), 2U);
}

TEST_F(Files, MessagesNameThePathInUtf8) {
  const char* const name = "\xD1\x84\xD0\xB0\xD0\xB9\xD0\xBB.json";
  EXPECT_TRUE(refuses([&] { entries(); }, {name, "cannot read", "No such file"}));
  EXPECT_TRUE(refuses([&] { kd::save_tuning(path / "x", {}); }, {name, "No such file"}));
  EXPECT_TRUE(refuses([&] { kd::save_tuning(folder, {}); }, {"Zo\xC3\xAB", "not a regular file"}));
  std::ofstream(path) << "{";
  EXPECT_TRUE(refuses([&] { save(1, 1); }, {name, "damaged"}));
  EXPECT_EQ(fs::file_size(path), 1U);
  fs::resize_file(path, 9 << 20);
  EXPECT_TRUE(refuses([&] { entries(); }, {name, "8 MiB"}));
  EXPECT_EQ(files(), 1);
}

// In text mode Windows would change line ends, and stop at a byte of 26.
TEST_F(Files, SavedWeightsComeBackByteForByte) {
  std::vector<std::int8_t> codes(256);
  for (int i = 0; i < 256; ++i) codes[i] = static_cast<std::int8_t>(i);
  const auto saved = kd::save_weights(kd::pack_weights(kd::view(codes, {16, 16})));
  std::string text(reinterpret_cast<const char*>(saved.data()), saved.size());
  kd::detail::replace_file(path, [&] { return text; });
  EXPECT_EQ(fs::file_size(path), saved.size());
  const std::string read = kd::detail::read_file(path, 1);
  const auto loaded =
      kd::load_weights<kd::PackedWeights<std::int8_t>>(std::as_bytes(std::span(read)));
  EXPECT_TRUE(kd::save_weights(loaded) == saved);
}

}  // namespace
