// top_k.
#include "weights/problems.hpp"

namespace {

using namespace differential;

template <class T>
class TopK : public WithProblems {
 protected:
  /// `score(column)` fills each row.
  testing::AssertionResult ranks_right(Index rows, Index cols, Index k,
                                       const std::function<double(Index)>& score,
                                       const Configs& configs = path_configs()) {
    Draw draw(random, Flavour::Plain);
    const auto scores = draw.writable<T, 3>("scores", {1, rows, cols});
    Index next = 0;
    for_each_element(scores, [&](T& element) {
      element = static_cast<T>(score(next++ % cols));
      if (std::isnan(element)) draw.allow_flags();
    });
    return is_right(top_k_of(draw, scores, k), configs);
  }

  std::function<double(Index)> any_score = [this](Index /*column*/) { return random.real(); };
};

TYPED_TEST_SUITE(TopK, RealTypes, );

TYPED_TEST(TopK, IsRightForEachLengthAndEachKFromNoneToAll) {
  for (Index cols = 0; cols <= 70; ++cols) {
    for (const Index k : {Index{0}, std::min<Index>(cols, 1), cols / 2, cols}) {
      ASSERT_TRUE(this->ranks_right(2, cols, k, this->any_score));
    }
  }
  for (Index k = 1; k <= 70; ++k) ASSERT_TRUE(this->ranks_right(1, 300, k, this->any_score));
  EXPECT_TRUE(this->ranks_right(0, 9, 3, this->any_score));
  EXPECT_TRUE(this->ranks_right(2, 1500, 1500, this->any_score));
}

TYPED_TEST(TopK, IsRightForARouterAndForLogitsUnderEachPolicy) {
  EXPECT_TRUE(this->ranks_right(70, 256, 8, this->any_score, all_configs()));
  EXPECT_TRUE(this->ranks_right(1, 150'000, 40, this->any_score, policy_configs(kd::OpKind::TopK)));
}

// In a rising row every score beats those before it; in a periodic one the best share a lane.
TYPED_TEST(TopK, IsRightInAnyOrderAndTakesTheLowerIndexOnATie) {
  const std::vector<std::function<double(Index)>> rows{
      [](Index column) { return column; },
      [](Index column) { return -column; },
      [](Index column) { return column / 7; },
      [](Index column) { return column % 64 == 5 ? column : -1; },
      [](Index column) { return column % 16 == 5 ? static_cast<double>(column) : -infinity; },
      [](Index column) {
        return column % 100 == 7 ? static_cast<double>(column % 900) : -infinity;
      },
      [](Index column) { return column > 4990 ? 1 : -infinity; },
      [](Index /*column*/) { return 3; },
      [](Index column) { return column % 3 == 0 ? -0.0 : 0.0; },
      [](Index column) { return 1 + static_cast<double>(column % 50) * 0x1p-40; }};
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const auto& [cols, k] :
         {Extents<2>{13, 13}, {256, 8}, {5001, 3}, {5001, 40}, {5001, 700}}) {
      ASSERT_TRUE(this->ranks_right(1, cols, k, rows[row])) << row;
    }
  }
}

TYPED_TEST(TopK, RanksNanOfEitherSignAboveInfinityAndGivesMinusInfinityItsIndex) {
  Random& random = this->random;
  constexpr double least = std::numeric_limits<TypeParam>::denorm_min();
  for (const auto& [cols, k] : {Extents<2>{7, 7}, {37, 30}, {256, 8}, {3001, 40}}) {
    for (const double usual : {-infinity, 0.0, infinity, not_a_number}) {
      const auto score = [&, rarity = cols / 5](Index /*column*/) {
        if (!random.one_in(rarity)) return usual;
        return random.among({not_a_number, -not_a_number, infinity, -infinity, least, -least});
      };
      ASSERT_TRUE(this->ranks_right(3, cols, k, score)) << usual;
      ASSERT_TRUE(this->ranks_right(1, cols, k, [&](Index /*column*/) { return usual; })) << usual;
    }
  }
}

TEST(TopKCall, TakesOneRowOrManyAxesWithoutADispatcher) {
  const std::vector<float> scores{1, 5, 3, 5, 9, 2, 8, 7};
  std::vector<float> values(4);
  std::vector<std::int64_t> indices(4);
  kd::top_k(kd::view(scores, {8}), kd::view(values, {4}), kd::view(indices, {4}));
  EXPECT_EQ(values, (std::vector<float>{9, 8, 7, 5}));
  EXPECT_EQ(indices, (std::vector<std::int64_t>{4, 6, 7, 1}));
  kd::top_k(kd::view(scores, {2, 1, 2, 2}), kd::view(values, {2, 1, 2, 1}),
            kd::view(indices, {2, 1, 2, 1}));
  EXPECT_EQ(values, (std::vector<float>{5, 5, 9, 8}));
  EXPECT_EQ(indices, (std::vector<std::int64_t>{1, 1, 0, 0}));
}

TEST(TopKCall, TakesNoRowsOfAnyLength) {
  float* const none = nullptr;
  EXPECT_NO_THROW(kd::top_k(kd::view(none, {0, Index{1} << 40}), kd::view(none, {0, 8}),
                            kd::view(static_cast<std::int64_t*>(nullptr), {0, 8})));
}

TEST(TopKCall, HasAKindAndAPlan) {
  const kd::RowProblem problem{kd::OpKind::TopK, 512, 256};
  expect_plans_by_policy(kd::OpKind::TopK, problem);
  EXPECT_TRUE(mentions(printed(problem), {"top_k", "512", "256"}));
  const pools::Busy pool;
  EXPECT_GT(kd::RuntimeDispatcher{}.on(pool).plan(problem).threads, 1);
}

TEST(TopKCall, RefusesBadInputBeforeItWrites) {
  std::vector<float> scores(2 * 5, 1);
  std::vector<float> values(2 * 6, -1);
  std::vector<std::int64_t> indices(2 * 6, -1);
  const auto in = kd::view(scores, {1, 2, 5});
  const auto call = [&](const kd::View<float, 3>& to, const kd::View<std::int64_t, 3>& places) {
    return [=] { kd::top_k(kd::RuntimeDispatcher{}, in, to, places); };
  };
  const auto out = [&](Index rows, Index k) { return kd::view(values, {1, rows, k}); };
  const auto at = [&](Index rows, Index k) { return kd::view(indices, {1, rows, k}); };
  EXPECT_TRUE(refuses(call(out(2, 6), at(2, 6)), {"top_k", "6", "5"}));
  EXPECT_TRUE(refuses(call(out(3, 2), at(3, 2)), {"top_k", "values", "extents"}));
  EXPECT_TRUE(refuses(call(out(2, 2), at(2, 3)), {"top_k", "indices", "extents"}));
  EXPECT_TRUE(refuses(call(in.slice(2, 1, 2), at(2, 2)), {"values overlaps scores"}));
  EXPECT_TRUE(
      refuses(call(kd::view(values, {1, 2, 2}, {0, 0, 1}), at(2, 2)), {"values overlaps itself"}));
  EXPECT_TRUE(refuses(call(out(2, 2), kd::view(indices, {1, 2, 2}, {0, 0, 1})),
                      {"indices overlaps itself"}));
  EXPECT_TRUE(refuses(call(kd::view(reinterpret_cast<float*>(indices.data()), {1, 2, 2}), at(2, 2)),
                      {"overlaps"}));
  EXPECT_EQ(scores, std::vector<float>(2 * 5, 1));
  EXPECT_EQ(values, std::vector<float>(2 * 6, -1));
  EXPECT_EQ(indices, std::vector<std::int64_t>(2 * 6, -1));
}

}  // namespace
