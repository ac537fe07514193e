#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"

namespace rows_test {

namespace kd = kdispatch;
using namespace support;

constexpr std::array row_ops{kd::OpKind::Softmax,  kd::OpKind::LayerNorm, kd::OpKind::RmsNorm,
                             kd::OpKind::Activate, kd::OpKind::Add,       kd::OpKind::Multiply};

/// Any row op as a function of one tensor. `add` and `multiply` take `gamma` as their other input.
template <class T>
struct RowOp {
  RowOp(Random& random, kd::OpKind op, Index cols)
      : kind(op),
        gamma(random, {cols}, random.among(input_storages)),
        beta(random, {cols}, random.among(input_storages)),
        activation(random.among(activations)),
        norm{random.among({1e-5, 0.25})} {}

  template <std::size_t Rank>
  void run(const kd::Config& config, const kd::View<T, Rank>& x, const kd::View<T, Rank>& y) const {
    const kd::RuntimeDispatcher on{config};
    switch (kind) {
      case kd::OpKind::Softmax: return kd::softmax(on, x, y);
      case kd::OpKind::LayerNorm: return kd::layer_norm(on, x, gamma.view(), beta.view(), y, norm);
      case kd::OpKind::RmsNorm: return kd::rms_norm(on, x, gamma.view(), y, norm);
      case kd::OpKind::Activate: return kd::activate(on, x, y, activation);
      case kd::OpKind::Add: return kd::add(on, x, gamma.view(), y);
      default: return kd::multiply(on, gamma.view(), x, y);
    }
  }

  Values expected(Values x) const {
    const Values g = gamma.values();
    switch (kind) {
      case kd::OpKind::Softmax: return reference::softmax(x, std::ssize(g));
      case kd::OpKind::LayerNorm: return reference::layer_norm(x, g, beta.values(), norm.epsilon);
      case kd::OpKind::RmsNorm: return reference::rms_norm(x, g, norm.epsilon);
      case kd::OpKind::Activate: return reference::activate(x, activation);
      default: break;
    }
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = kind == kd::OpKind::Add ? x[i] + g[i % g.size()] : x[i] * g[i % g.size()];
    }
    return x;
  }

  kd::OpKind kind;
  Tensor<T, 1> gamma;
  Tensor<T, 1> beta;
  kd::Activation activation;
  kd::NormOptions norm;
};

template <class T>
class Rows : public testing::Test {
 protected:
  /// Checks `op` on `x` into a tensor of any layout, under every config.
  testing::AssertionResult is_right(const RowOp<T>& op, const Tensor<T, 3>& x,
                                    double tolerance = 64 * epsilon<T>) {
    const Tensor<T, 3> y(random, x.view().extents(), random.among(output_storages));
    const Values input = x.values();
    const Values expected = op.expected(input);
    for (const kd::Config& config : path_configs()) {
      const bool in_place = random.one_in(3);
      in_place ? assign(y.view(), input) : fill(y.view(), not_a_number);
      op.run(config, in_place ? y.view() : x.view(), y.view());
      testing::AssertionResult result = holds(y, expected, tolerance);
      if (!result) {
        return result << '\n'
                      << op.kind << " activation=" << op.activation
                      << " cols=" << x.view().extent(2) << " in_place=" << in_place << '\n'
                      << config;
      }
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult is_right(const RowOp<T>& op, const Values& rows,
                                    double tolerance = 64 * epsilon<T>) {
    const Index cols = op.gamma.view().size();
    const Tensor<T, 3> x(random, {1, std::ssize(rows) / cols, cols});
    assign(x.view(), rows);
    return is_right(op, x, tolerance);
  }

  testing::AssertionResult activates_right(const Values& x, double tolerance) {
    RowOp<T> op(random, kd::OpKind::Activate, std::ssize(x));
    for (const kd::Activation activation : activations) {
      op.activation = activation;
      const testing::AssertionResult result = is_right(op, x, tolerance);
      if (!result) return result;
    }
    return testing::AssertionSuccess();
  }

  Random random{sizeof(T)};
};
TYPED_TEST_SUITE(Rows, RealTypes);

TYPED_TEST(Rows, EveryWidthInAnyLayout) {
  Random& random = this->random;
  for (const kd::OpKind kind : row_ops) {
    for (Index cols = 0; cols <= 9000; cols += cols < 70 ? 1 : cols + 1) {
      const Tensor<TypeParam, 3> x(
          random, {random.between(1, 2), random.among({1, 2, 9}), cols},
          random.one_in(2) ? Storage::Dense : random.among(output_storages));
      ASSERT_TRUE(this->is_right({random, kind, cols}, x));
    }
  }
}

TYPED_TEST(Rows, ZeroStridesAndEmptyBatches) {
  for (const kd::OpKind kind : row_ops) {
    for (const Index batch : {0, 1, 2, 3, 4, 5}) {
      RowOp<TypeParam> op(this->random, kind, 21);
      op.norm.epsilon = 0.25;  // a constant row has no variance of its own
      ASSERT_TRUE(this->is_right(op, {this->random, {batch, 3, 21}, Storage::Repeated}));
    }
  }
}

TYPED_TEST(Rows, SoftmaxOfHiddenAndHugeValues) {
  constexpr double largest = std::numeric_limits<TypeParam>::max();
  for (const Index cols : {1, 3, 16, 37, 150}) {
    const RowOp<TypeParam> op(this->random, kd::OpKind::Softmax, cols);
    EXPECT_TRUE(this->is_right(op, Values(cols, -infinity), 0));
    for (const double rest : {-infinity, -largest, -1e4}) {
      for (const double peak : {0.0, 1e4, largest}) {
        Values row(cols, rest);
        row[this->random.between(0, cols - 1)] = peak;
        EXPECT_TRUE(this->is_right(op, row)) << rest << ' ' << peak;
      }
    }
    EXPECT_TRUE(this->is_right(op, Values(cols, -largest)));
  }
}

TYPED_TEST(Rows, SoftmaxGivesExactlyZeroForMinusInfinity) {
  for (const kd::Config& config : path_configs()) {
    const Tensor<TypeParam, 3> x(this->random, {1, 1, 37});
    x.view()(0, 0, 2) = x.view()(0, 0, 36) = -infinity;
    kd::softmax(kd::RuntimeDispatcher{config}, x.view(), x.view());
    EXPECT_EQ(x.view()(0, 0, 2) + x.view()(0, 0, 36), 0) << config;
  }
}

TYPED_TEST(Rows, ANanStaysInItsRow) {
  for (const kd::OpKind kind : row_ops) {
    for (const Index place : {0, 17, 36}) {
      const Tensor<TypeParam, 3> x(this->random, {1, 3, 37});
      x.view()(0, 1, place) = not_a_number;
      EXPECT_TRUE(this->is_right({this->random, kind, 37}, x)) << place;
    }
  }
}

TYPED_TEST(Rows, LayerNormWhenTheMeanDwarfsTheSpread) {
  for (const Index cols : {7, 384, 4099}) {
    for (const double mean : {1e3, -1e5}) {
      Values row(cols);
      for (double& value : row) value = mean + static_cast<double>(this->random.between(-8, 8)) / 8;
      const double tolerance = sizeof(TypeParam) == 4 ? 1e-4 : 1e-10;
      EXPECT_TRUE(this->is_right({this->random, kd::OpKind::LayerNorm, cols}, row, tolerance))
          << mean;
    }
  }
}

TYPED_TEST(Rows, ActivationsOverADenseGrid) {
  Values grid;
  for (int step = -12 * 512; step <= 12 * 512; ++step) grid.push_back(step / 512.0);
  for (int step = 12; step < 800; ++step) grid.insert(grid.end(), {1.0 * step, -1.0 * step});
  EXPECT_TRUE(this->activates_right(grid, 8 * epsilon<TypeParam>));
}

TYPED_TEST(Rows, ActivationsAtTheExtremes) {
  using Limits = std::numeric_limits<TypeParam>;
  EXPECT_TRUE(this->activates_right({infinity, not_a_number, 0, Limits::denorm_min(), Limits::max(),
                                     Limits::lowest(), 1e5, -1e5, 1e13, -1e13, 1e20, -1e20},
                                    8 * epsilon<TypeParam>));
}

TYPED_TEST(Rows, ReproducibleGivesTheSameBitsForAnyThreadsAndBatch) {
  for (const kd::OpKind kind : row_ops) {
    for (const Index cols : {5, 77, 1001}) {
      const RowOp<TypeParam> op(this->random, kind, cols);
      const Tensor<TypeParam, 3> x(this->random, {1, 5, cols});
      const Tensor<TypeParam, 3> y(this->random, {1, 5, cols});
      for (Index row = 0; row < 5; ++row) {
        op.run({.reproducible = true}, x.view().slice(1, row, 1), y.view().slice(1, row, 1));
      }
      const Values alone = y.values();
      for (const kd::Config& config : reproducible_configs()) {
        op.run(config, x.view(), y.view());
        ASSERT_TRUE(same_bits(y.values(), alone)) << kind << ' ' << cols << ' ' << config;
      }
    }
  }
}

TEST(RowViews, OtherRanks) {
  Random random(1);
  const kd::RuntimeDispatcher dispatcher{{.kernel = eager}};
  const auto check = [&](const auto& x) {
    const Values expected = reference::softmax(x.values(), x.view().extents().back());
    kd::softmax(dispatcher, x.view(), x.view());
    return holds(x, expected, 1e-6);
  };
  for (const Storage storage : output_storages) {
    EXPECT_TRUE(check(Tensor<float, 1>(random, {19}, storage))) << storage;
    EXPECT_TRUE(check(Tensor<float, 5>(random, {2, 3, 1, 4, 19}, storage))) << storage;
  }
}

TEST(RowViews, AddAndMultiplyBroadcastAnyAxis) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const Extents<3> extents{random.between(1, 4), random.between(1, 20), random.between(1, 40)};
    const auto operand = [&] {
      Extents<3> own = extents;
      for (Index& extent : own) extent = random.one_in(3) ? 1 : extent;
      return Tensor<float, 3>(random, own, random.among(input_storages), Fill::Integers);
    };
    const auto stretched = [&](const kd::View<float, 3>& view) {
      Extents<3> strides = view.strides();
      for (int axis = 0; axis < 3; ++axis) strides[axis] *= view.extent(axis) == 1 ? 0 : 1;
      return values_of(kd::View<float, 3>(view.data(), extents, strides));
    };
    const Tensor<float, 3> a = operand();
    const Tensor<float, 3> b = operand();
    const Tensor<float, 3> y(random, extents, random.among(output_storages));
    const Values other = stretched(b.view());
    Values sums = stretched(a.view());
    Values products = sums;
    for (std::size_t i = 0; i < other.size(); ++i) {
      sums[i] += other[i];
      products[i] *= other[i];
    }
    const kd::RuntimeDispatcher dispatcher{random.among(path_configs())};
    kd::add(dispatcher, a.view(), b.view(), y.view());
    ASSERT_TRUE(holds(y, sums)) << round;
    kd::multiply(dispatcher, a.view(), b.view(), y.view());
    ASSERT_TRUE(holds(y, products)) << round;
  }
}

TEST(RowViews, ErrorsNameTheCauseAndWriteNothing) {
  Random random(3);
  const Tensor<float, 3> memory(random, {3, 2, 4});
  const Values before = memory.values();
  const auto x = memory.view().slice(0, 0, 1);
  const auto y = memory.view().slice(0, 1, 1);
  const auto shifted = kd::view(x.data() + 1, {1, 2, 4});
  const auto gamma = memory.view().select(0, 2).select(0, 0);
  const auto short_row = gamma.slice(0, 0, 3);
  const kd::RuntimeDispatcher on;
  for (const kd::OpKind kind : row_ops) {
    const RowOp<float> op(random, kind, 4);
    const std::string name = printed(kind);
    EXPECT_TRUE(
        refuses([&] { op.run({}, x, y.slice(1, 0, 1)); }, {name, "[1, 1, 4]", "[1, 2, 4]"}));
    EXPECT_TRUE(refuses([&] { op.run({}, x, shifted); }, {name, "y overlaps"}));
    EXPECT_TRUE(refuses(
        [&] {
          op.run({}, x, kd::view(y.data(), {1, 2, 4}, {0, 0, 1}));
        },
        {name, "y overlaps itself"}));
  }
  EXPECT_TRUE(refuses([&] { kd::rms_norm(on, x, short_row, y); }, {"gamma", "[3]", "4]"}));
  EXPECT_TRUE(refuses([&] { kd::layer_norm(on, x, gamma, short_row, y); }, {"beta", "[3]", "4]"}));
  EXPECT_TRUE(
      refuses([&] { kd::rms_norm(on, x, kd::view(y.data(), {4}), y); }, {"overlaps gamma"}));
  EXPECT_TRUE(refuses([&] { kd::rms_norm(on, x, gamma, y, {.epsilon = -1}); }, {"epsilon", "-1"}));
  EXPECT_TRUE(refuses([&] { kd::activate(on, x, y, kd::Activation{99}); }, {"activation", "99"}));
  EXPECT_TRUE(
      refuses([&] { kd::activate(on, x, y, kd::Activation::LeakyRelu, {.negative_slope = NAN}); },
              {"activate", "negative_slope is nan"}));
  EXPECT_TRUE(refuses([&] { kd::add(on, x, y.slice(1, 0, 1), y); }, {"add", "y overlaps b"}));
  EXPECT_TRUE(holds(memory, before));
}

TEST(Norms, RowsThatShareAVectorStayRightWhereOneOverflows) {
  constexpr Index rows = 150, cols = 7;
  Random random(9);
  for (const kd::OpKind kind : {kd::OpKind::LayerNorm, kd::OpKind::RmsNorm}) {
    for (const bool down_columns : {false, true}) {
      const RowOp<float> op(random, kind, cols);
      const Tensor<float, 2> memory(random,
                                    down_columns ? Extents<2>{cols, rows} : Extents<2>{rows, cols});
      const auto x = down_columns ? memory.view().transposed() : memory.view();
      for (const Index row : {70, 149}) x(row, 3) = 1e30F;
      const Values expected = op.expected(values_of(x));
      op.run({}, x, x);
      EXPECT_TRUE(near(values_of(x), expected, 1e-5)) << kind << ' ' << down_columns;
    }
  }
}

TEST(RowViews, ElementwiseWorkFollowsTheMemoryOfAnyPermutation) {
  std::array<Index, 3> order{0, 1, 2};
  do {
    std::vector<float> memory(2 * 3 * 5);
    const auto x = kd::view(memory, {2, 3, 5}).permuted({order[0], order[1], order[2]});
    kd::detail::RowLayout<3, 2> layout{x.extents(), {x.strides(), x.strides()}};
    layout.coalesce_axes();
    EXPECT_EQ(layout.cols(), 30);
    EXPECT_EQ(layout.col_stride(0), 1);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Norms, StayRightWhereTheSquaresOverflow) {
  const std::vector<float> ones(7, 1);
  const auto gamma = kd::view(ones, {7});
  std::vector<float> row(7, 1e30F);
  kd::layer_norm(kd::view(row, {7}), gamma, gamma, kd::view(row, {7}));
  EXPECT_EQ(row, ones);
  row.assign(7, 2e19F);
  kd::rms_norm(kd::view(row, {7}), gamma, kd::view(row, {7}));
  EXPECT_EQ(row, ones);
}

}  // namespace rows_test
