// Views of Eigen's types, and of anything shaped like std::mdspan.
#include <gtest/gtest.h>

#include <Eigen/Core>
#include <array>
#include <kdispatch/kdispatch.hpp>
#include <type_traits>

namespace {

namespace kd = kdispatch;

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Checks that each element of the view is the source's own, not a copy.
template <std::size_t Rank, class Source>
void expect_same_elements(Source&& source) {
  const auto view = kd::view(source);
  static_assert(view.rank() == Rank);
  ASSERT_EQ(view.size(), source.size());
  for (Eigen::Index i = 0; i < source.rows(); ++i) {
    for (Eigen::Index j = 0; j < source.cols(); ++j) {
      if constexpr (Rank == 1) {
        EXPECT_EQ(&view(i + j), &source(i, j));
      } else {
        EXPECT_EQ(&view(i, j), &source(i, j));
      }
    }
  }
}

template <class Matrix>
void expect_views_of_parts(Matrix matrix) {
  expect_same_elements<2>(matrix);
  expect_same_elements<2>(matrix.transpose());
  expect_same_elements<2>(matrix.block(1, 2, 3, 4));
  expect_same_elements<2>(matrix.middleRows(2, 1));
  expect_same_elements<2>(Eigen::Ref<Matrix>(matrix));
  expect_same_elements<1>(matrix.row(2));
  expect_same_elements<1>(matrix.col(3));
  expect_same_elements<1>(matrix.matrix().diagonal());
}

TEST(EigenViews, MatricesAndTheirParts) {
  expect_views_of_parts(Eigen::MatrixXf(5, 7));
  expect_views_of_parts(RowMajor(5, 7));
  expect_views_of_parts(Eigen::Array<double, 5, 7>::Zero().eval());
  expect_same_elements<2>(Eigen::MatrixXf());
}

TEST(EigenViews, VectorsAndMaps) {
  std::array<float, 60> memory{};
  expect_same_elements<1>(Eigen::VectorXf(6));
  expect_same_elements<1>(Eigen::RowVector3d());
  expect_same_elements<1>(Eigen::Map<Eigen::VectorXf, 0, Eigen::InnerStride<3>>(memory.data(), 6));
  expect_same_elements<2>(Eigen::Map<RowMajor, 0, Eigen::Stride<15, 2>>(memory.data(), 4, 5));
}

TEST(EigenViews, MultiplyIntoABlockAndLeaveTheRest) {
  const Eigen::MatrixXf a = Eigen::MatrixXf::Random(9, 20);
  const RowMajor b = RowMajor::Random(11, 20);
  static_assert(std::is_same_v<decltype(kd::view(a)), kd::View<const float, 2>>);
  Eigen::MatrixXf c = Eigen::MatrixXf::Ones(12, 15);
  Eigen::MatrixXd expected = c.cast<double>();
  expected.block(1, 2, 9, 11) = a.cast<double>().lazyProduct(b.cast<double>().transpose());
  kd::matmul(kd::view(a), kd::view(b.transpose()), kd::view(c.block(1, 2, 9, 11)));
  EXPECT_LT((c.cast<double>() - expected).cwiseAbs().maxCoeff(), 1e-5);
}

/// The members of std::mdspan that `view` uses.
template <class T>
struct Mdspan {
  static constexpr std::size_t rank() { return 3; }
  T* const& data_handle() const { return data; }
  std::size_t extent(std::size_t axis) const { return extents.at(axis); }
  std::size_t stride(std::size_t axis) const { return strides.at(axis); }

  T* data;
  std::array<std::size_t, 3> extents;
  std::array<std::size_t, 3> strides;
};

TEST(MdspanViews, KeepThePointerExtentsStridesAndConstness) {
  std::array<float, 60> memory{};
  const kd::View<float, 3> view = kd::view(Mdspan<float>{memory.data(), {2, 3, 4}, {1, 2, 10}});
  EXPECT_EQ(view.extents(), (std::array<kd::Index, 3>{2, 3, 4}));
  EXPECT_EQ(&view(1, 2, 3), &memory[35]);
  static_assert(
      std::is_same_v<decltype(kd::view(Mdspan<const float>{})), kd::View<const float, 3>>);
  EXPECT_THROW(kd::view(Mdspan<float>{nullptr, {2, 3, 4}, {12, 4, 1}}), kd::Error);
}

}  // namespace
