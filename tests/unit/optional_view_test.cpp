// The optional views in options serve wherever a std::optional does.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <optional>
#include <type_traits>
#include <utility>

namespace optional_view_test {

namespace kd = kdispatch;
using Mask = kd::View<const bool, 4>;

static_assert(std::is_trivially_copyable_v<kd::SdpaOptions>);
static_assert(sizeof(kd::SdpaOptions::mask) == sizeof(std::optional<Mask>));

const bool* data_of(const kd::SdpaOptions& options) { return options.mask.value_or(Mask{}).data(); }

struct UsersMask {
  operator std::optional<Mask>() const { return mask; }  // NOLINT(google-explicit-constructor)
  Mask mask;
};

TEST(OptionalView, TakesWhatAnOptionalTakes) {
  std::array<bool, 1> sees{};
  const auto mask = kd::view(sees, {1, 1, 1, 1});
  EXPECT_EQ(data_of({.mask = mask}), sees.data());
  EXPECT_EQ(data_of({.mask{mask}}), sees.data());
  EXPECT_EQ(data_of({.mask = Mask(mask)}), sees.data());
  EXPECT_EQ(data_of({.mask = kd::view<1, 1, 1, 1>(sees)}), sees.data());
  EXPECT_EQ(data_of({.mask = {{sees.data(), {1, 1, 1, 1}, {1, 1, 1, 1}}}}), sees.data());
  EXPECT_EQ(data_of({.mask = std::optional(mask)}), sees.data());
  EXPECT_EQ(data_of({.mask = std::optional<Mask>(mask)}), sees.data());
  EXPECT_EQ(data_of({.mask = UsersMask{mask}}), sees.data());
  EXPECT_FALSE(kd::SdpaOptions{.mask = std::nullopt}.mask);
  EXPECT_FALSE(kd::SdpaOptions{.mask = {}}.mask);
}

TEST(OptionalView, IsAssignedAndReadAsAnOptional) {
  std::array<bool, 1> sees{};
  kd::SdpaOptions options;
  std::optional<Mask>& field = options.mask;
  options.mask = kd::view(sees, {1, 1, 1, 1});
  const std::optional<Mask> copy = options.mask;
  options.mask = {};
  EXPECT_TRUE(options.mask == std::nullopt);
  options.mask = field ? options.mask : copy;
  EXPECT_EQ(data_of(options), sees.data());
  options.mask = std::nullopt;
  EXPECT_FALSE(field);
  options.mask.emplace();
  EXPECT_TRUE(field);
}

TEST(OptionalView, PassesBetweenFields) {
  std::array<float, 1> one{};
  const kd::KvCache cache{.k_scales = kd::view(one, {1, 1, 1})};
  kd::SdpaOptions options{.k_scales = cache.k_scales, .sinks = kd::view(one, {1})};
  std::swap(options.k_scales, options.v_scales);
  EXPECT_FALSE(options.k_scales);
  EXPECT_TRUE(options.k_scales ? options.k_scales : options.v_scales);
  EXPECT_TRUE(kd::MatmulOptions<float>{.bias = options.sinks}.bias);
}

}  // namespace optional_view_test
