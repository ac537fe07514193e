// First, to show that it compiles alone.
#include <kdispatch/tuning_file.hpp>
// The rest.
#include <climits>
#include <cstdlib>
#include <fstream>
#include <kdispatch/tune/timing.hpp>
#include <kdispatch/tune/workload.hpp>
#include <thread>

#include "draw.hpp"

namespace tuning_file_test {

using namespace support;
namespace fs = std::filesystem;
using Entries = std::vector<kd::TuningEntry>;
using Json = nlohmann::json;

std::string text_of(const fs::path& path) { return kd::detail::read_file(path, 64); }

/// The kept file, as if it had been measured here.
Json version_1() {
  Json json = Json::parse(text_of(TUNE_TEST_FOLDER "/version1.json"));
  const auto here = kd::detail::this_machine();
  json["machine"].at("cpu") = here.cpu;
  json["machine"].at("isa") = testing::PrintToString(here.isa);
  json["machine"].at("threads") = here.threads;
  return json;
}

std::string version_1_with(const char* pointer, const Json& value) {
  Json json = version_1();
  json[Json::json_pointer(pointer)] = value;
  return json.dump();
}

kd::TunedChoice draw_choice(Random& random) {
  const auto field = [&] { return random.among({1, 2, 3, 70, 1 << 16, 1 << 27, INT_MAX}); };
  constexpr auto loaded = kd::SpecializationTensorConfig::LoadFlowOnly;
  return {draw_up_to(random, kd::Path::Common),
          field(),
          {field(), field(), field(), field(), field(), field(), field()},
          {draw_up_to(random, loaded), draw_up_to(random, loaded)},
          {random.one_in(2), draw_up_to(random, kd::TileSizeSelection::MaxTileSize),
           draw_up_to(random, kd::UnitTiling::Tall)}};
}

class TuningFile : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "kdispatch-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "tuning.json";
  }
  void TearDown() override { fs::remove_all(folder); }

  void write(const std::string& text) const { std::ofstream(path) << text; }
  Entries entries() const {
    const kd::TuningTable table = kd::load_tuning(path);
    return {table.entries().begin(), table.entries().end()};
  }

  fs::path folder;
  fs::path path;
};

TEST_F(TuningFile, ReadsAndWritesVersion1) {
  write(version_1().dump());
  const Entries expected{
      {kd::MatmulProblem{70, 96, 80, 2, kd::ElementType::F64, kd::Layout::ColumnMajor,
                         kd::Layout::Packed, true},
       {kd::Path::Tiled,
        2,
        {1, 2, 3, 4, 5, 6, 7},
        {kd::SpecializationTensorConfig::LoadFlowOnly},
        kd::UnitStrategy::inferred(kd::TileSizeSelection::MinTileSize)}},
      {kd::SdpaProblem{1, 6, 2, 9, 40, 32, 16, kd::Causal::BottomRight, 8}, {kd::Path::Simd, 1}},
      {kd::ConvProblem{1,
                       8,
                       16,
                       {12, 14},
                       {3, 5},
                       {1, 2},
                       {1, 2, 3, 4},
                       {2, 1},
                       2,
                       kd::ImageLayout::ChannelsFirst,
                       kd::ConvWeightsForm::Raw},
       {.path = kd::Path::Tiled, .unit = kd::UnitStrategy::fixed(kd::UnitTiling::Deep)}}};
  const kd::KernelConfig kernel{24, 1024, 16384, 8};
  EXPECT_EQ(entries(), expected);
  EXPECT_EQ(kd::load_tuning(path).kernel, kernel);
  kd::save_tuning(folder / "new.json", expected, kernel);
  EXPECT_EQ(Json::parse(text_of(folder / "new.json")), version_1());
}

TEST_F(TuningFile, SavesMergeAndRoundTrip) {
  Random random(3);
  const kd::KernelConfig kernel{1, 2, 3, 4};
  kd::save_tuning(path, {}, kernel);
  Entries expected;
  for (int round = 0; round < 20; ++round) {
    expected.push_back({draw_problem(random), draw_choice(random)});
    kd::TuningEntry& changed = expected[random.between(0, round)];
    changed.choice = draw_choice(random);
    kd::save_tuning(path, Entries{expected.back(), changed});
    ASSERT_EQ(entries(), expected);
  }
  EXPECT_EQ(kd::load_tuning(path).kernel, kernel);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(TuningFile, HoldsGgufEntriesInVersion1EvenWithPartialBlocks) {
  Entries expected;
  for (const Index k : {512, 80}) {
    expected.push_back(
        {kd::MatmulProblem{1, 64, k, 1, kd::ElementType::Q4_K, {}, kd::Layout::Packed, false, true},
         {kd::Path::Simd, 1}});
  }
  kd::save_tuning(path, expected);
  EXPECT_EQ(entries(), expected);
  EXPECT_EQ(Json::parse(text_of(path)).at("version"), 1);
}

TEST_F(TuningFile, WritersAtOnceLoseNothing) {
  const auto save_five = [&](Index n) {
    for (Index m = 1; m <= 5; ++m) kd::save_tuning(path, Entries{{kd::MatmulProblem{m, n, 1}}});
  };
  std::thread other(save_five, 1);
  save_five(2);
  other.join();
  EXPECT_EQ(entries().size(), 10U);
}

TEST_F(TuningFile, KeepsPermissionsAndLinks) {
  fs::create_symlink("tuning.json", folder / "link");
  kd::save_tuning(folder / "link", {});
  fs::permissions(path, fs::perms{0640});
  kd::save_tuning(folder / "link", Entries{{kd::MatmulProblem{1, 2, 3}}});
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
  EXPECT_EQ(entries().size(), 1U);
}

TEST_F(TuningFile, RefusesABadFileAndLeavesIt) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "damaged"},
      {version_1().dump().substr(0, 300), "damaged"},
      {"[]", "expected an object"},
      {"{}", "version is missing"},
      {R"({"version": 2})", "newer"},
      {version_1_with("/machine/cpu", "Other"), "another machine"},
      {version_1_with("/machine/threads", 99999), "another machine"},
      {version_1_with("/kernel/par_grain", 0), "par_grain"},
      {version_1_with("/entries/0/problem/m", 1.5), "entries[0].problem.m is 1.5"},
      {version_1_with("/entries/0/problem/m", Index{1} << 40), "too large"},
      {version_1_with("/entries/0/choice/threads", Index{1} << 32), "threads is"},
      {version_1_with("/entries/0/choice/tile/grid_x", 0), "all positive"},
      {version_1_with("/entries/1/choice/path", 3), "one of Auto"},
      {version_1_with("/entries/4096", 0), "limit of 4096"},
      {std::string(100000, '['), "nesting"},
      {version_1_with("/other", std::vector<int>(1 << 19)), "more values than the limit"},
      {std::string((8 << 20) + 1, ' '), "8 MiB"},
  };
  for (const auto& [text, words] : cases) {
    write(text);
    EXPECT_TRUE(fails_with(words, [&] { kd::load_tuning(path); }));
    EXPECT_TRUE(fails_with(words, [&] { kd::save_tuning(path, {}); }));
    EXPECT_TRUE(text_of(path) == text) << words;
  }
  EXPECT_TRUE(fails_with("cannot read", [&] { kd::load_tuning(folder / "none"); }));
  EXPECT_TRUE(fails_with("cannot write", [&] { kd::save_tuning(folder / "no/folder", {}); }));
  EXPECT_TRUE(fails_with("not a regular file", [&] { kd::save_tuning(folder, {}); }));
}

TEST_F(TuningFile, OfTheMostEntriesWithTheLongestNumbersIsWithinTheLimits) {
  kd::TuningEntry entry = kd::detail::parse_tuning(version_1().dump()).entries().back();
  entry.choice.threads = INT_MAX;
  entry.choice.tile = {INT_MAX, INT_MAX, INT_MAX, INT_MAX, INT_MAX, INT_MAX, INT_MAX};
  // A convolution has the most fields, and none of its 16 numbers has more than 19 digits.
  const std::string text = kd::detail::tuning_text(Entries(4096, entry), kd::KernelConfig{});
  EXPECT_LT(text.size() + 4096 * 16 * 18, kd::detail::max_tuning_mib << 20);
  write(text);
  EXPECT_EQ(entries().size(), 4096U);
}

TEST_F(TuningFile, DamagedTextGivesAnErrorOrAFileThatRoundTrips) {
  Random random(4);
  const std::string text = version_1().dump(1);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    kd::LoadedTuning read;
    try {
      read = kd::detail::parse_tuning(mutated(random, text));
      ++accepted;
    } catch (const kd::Error&) {
      continue;
    }
    const auto again =
        kd::detail::parse_tuning(kd::detail::tuning_text(read.entries(), read.kernel));
    ASSERT_TRUE(std::ranges::equal(again.entries(), read.entries()));
  }
  EXPECT_GT(accepted, 0);
}

TEST_F(TuningFile, ExtremeValuesGiveTheSameResults) {
  Random random(5);
  write(version_1().dump());
  const auto threshold = [&] { return random.among<Index>({1, 50, kd::detail::max_index}); };
  for (const kd::TuningEntry& entry : entries()) {
    const auto workload =
        std::visit([](const auto& one) { return kd::detail::workload_for(one); }, entry.problem);
    const auto expected = workload.result(kd::RuntimeDispatcher{{.path = kd::Path::Common}});
    for (int round = 0; round < 40; ++round) {
      const kd::TunedChoice choice = draw_choice(random);
      const kd::KernelConfig kernel{threshold(), threshold(), threshold(), threshold()};
      const auto read = kd::detail::parse_tuning(
          kd::detail::tuning_text(Entries{{entry.problem, choice}}, kernel));
      const kd::RuntimeDispatcher dispatcher{{.kernel = *read.kernel}, read};
      ASSERT_TRUE(kd::detail::agree(workload.result(dispatcher), expected)) << choice;
    }
  }
}

}  // namespace tuning_file_test
