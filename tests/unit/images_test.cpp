// Group norm and resizing. Their errors are in differential/images.hpp.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>

#include "support/configs.hpp"
#include "support/conv_case.hpp"

namespace kd = kdispatch;
using namespace support;

namespace images_test {

/// `call(dispatcher, x, y)` gives the same bits on any threads, and for an image alone.
template <class Call>
void check_reproducible(const Extents<4>& from, const Extents<4>& to, const Call& call) {
  Random random(1);
  for (int layouts = 0; layouts < 4; ++layouts) {
    const Image x(random, from, layouts / 2 == 1, Storage::Dense, Fill::Reals);
    const Image y(random, to, layouts % 2 == 1, Storage::Dense, Fill::Poison);
    for (Index item = 0; item < from[0]; ++item) {
      call(kd::RuntimeDispatcher{{.max_threads = 1, .reproducible = true}},
           x.view.slice(0, item, 1), y.view.slice(0, item, 1));
    }
    const Values bits = values_of(y.view);
    for (const kd::KernelConfig& kernel : {eager, finely_cut}) {
      fill(y.view, NAN);
      call(kd::RuntimeDispatcher{{.kernel = kernel, .reproducible = true}}, x.view, y.view);
      EXPECT_TRUE(same_bits(values_of(y.view), bits)) << layouts;
    }
  }
}

TEST(GroupNorm, ReproducibleBitsIgnoreThreadsAndBatch) {
  Random random(2);
  const Tensor<float, 1> gamma(random, {18});
  for (const Index groups : {1, 3, 18}) {
    check_reproducible({3, 18, 45, 50}, {3, 18, 45, 50}, [&](const auto& on, auto x, auto y) {
      kd::group_norm(on, x, gamma.view(), gamma.view(), y, {.groups = groups});
    });
  }
}

TEST(Resize, ReproducibleBitsIgnoreThreadsAndBatch) {
  check_reproducible({3, 10, 13, 31}, {3, 10, 40, 45}, [](const auto& on, auto x, auto y) {
    kd::resize2d(on, x, y, {.mode = kd::Interpolation::Bilinear});
  });
}

TEST(GroupNorm, IsRightWhereGammaOverTheSpreadIsNoNormalFloat) {
  for (const auto& [size, gamma] : {std::pair{1e-12F, 1e30F}, {1e18F, 1e-26F}}) {
    std::vector<float> x{-size, size};
    const float beta = 0;
    const auto image = kd::view(x, {1, 1, 1, 2});
    kd::group_norm(image, kd::view(&gamma, {1}), kd::view(&beta, {1}), image, {.epsilon = 0});
    EXPECT_FLOAT_EQ(x[1], gamma);
  }
}

TEST(GroupNorm, BadInputLeavesTheOutputUntouched) {
  Random random(3);
  const Tensor<float, 4> x(random, {1, 6, 4, 4});
  const Tensor<float, 4> y(random, {1, 6, 4, 4});
  const Tensor<float, 1> gamma(random, {6});
  const Values before = y.values();
  const auto refused = [&](kd::View<float, 4> in, kd::View<float, 1> beta,
                           const kd::GroupNormOptions& options, std::string_view phrase) {
    EXPECT_TRUE(refuses([&] { kd::group_norm(in, gamma.view(), beta, y.view(), options); },
                        {"group_norm", phrase}));
    EXPECT_TRUE(holds(y, before));
  };
  refused(x.view(), gamma.view(), {.groups = 4}, "4 groups");
  refused(x.view(), gamma.view(), {.groups = 0}, "groups is 0");
  refused(x.view(), gamma.view(), {.epsilon = -1}, "epsilon");
  refused(x.view(), gamma.view().slice(0, 0, 3), {.groups = 3}, "beta");
  refused(x.view().slice(2, 0, 3), gamma.view(), {}, "y has extents");
  refused(y.view().transposed(), gamma.view(), {}, "overlaps");
}

TEST(Resize, BadInputLeavesTheOutputUntouched) {
  Random random(4);
  const Tensor<float, 4> x(random, {1, 3, 2, 2});
  const Tensor<float, 4> y(random, {1, 3, 4, 4});
  const Values before = y.values();
  const auto refused = [&](kd::View<float, 4> in, const kd::ResizeOptions& options,
                           std::string_view phrase) {
    EXPECT_TRUE(refuses([&] { kd::resize2d(in, y.view(), options); }, {"resize2d", phrase}));
    EXPECT_TRUE(holds(y, before));
  };
  refused(x.view().slice(3, 0, 0), {}, "empty image of 2x0");
  refused(x.view().slice(1, 0, 2), {}, "y has extents");
  refused(x.view(), {.align_corners = true}, "needs bilinear");
  refused(x.view(), {.mode = kd::Interpolation{9}}, "mode 9");
  refused(y.view(), {}, "overlaps");
  kd::resize2d(x.view().slice(3, 0, 0), y.view().slice(2, 0, 0));
}

}  // namespace images_test
