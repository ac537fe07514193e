#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <limits>
#include <type_traits>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/float_mode.hpp"

namespace convert_test {

namespace kd = kdispatch;
using namespace support;

static_assert(std::is_trivial_v<kd::bfloat16> && sizeof(kd::bfloat16) == 2);
static_assert(std::is_trivial_v<kd::float16> && sizeof(kd::float16) == 2);
static_assert(!std::is_convertible_v<float, kd::bfloat16>, "rounding is never implicit");
static_assert(!std::is_convertible_v<float, kd::float16>);
static_assert(kd::bfloat16(259.0F) == 260 && kd::bfloat16(257.0F) == 256);
static_assert(kd::float16(65519.0F) == 65504 && kd::float16(-2.0F).bits() == 0xC000);

template <class Half>
constexpr int fraction_bits = std::same_as<Half, kd::bfloat16> ? 7 : 10;
template <class Half>
constexpr unsigned infinity_bits = 0x7FFFU >> fraction_bits<Half> << fraction_bits<Half>;
constexpr unsigned sign_bit = 0x8000;

/// What the bits of a positive number mean, by the format's definition. Infinity's give the power
/// of two that follows the largest finite number.
template <class Half>
double defined_value(unsigned bits) {
  constexpr int bias = (1 << (14 - fraction_bits<Half>)) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits<Half>);
  const double fraction = std::ldexp(bits % (1U << fraction_bits<Half>), -fraction_bits<Half>);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

template <class Half>
std::vector<Half> every_number() {
  std::vector<Half> numbers;
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) numbers.push_back(Half::from_bits(bits));
  return numbers;
}

struct Rounding {
  float value;
  unsigned bits;
};

/// Each number, each point halfway to the next, and the floats on either side of those.
template <class Half>
std::vector<Rounding> boundaries() {
  constexpr float far = std::numeric_limits<float>::infinity();
  std::vector<Rounding> cases;
  const auto add = [&](float value, unsigned bits) {
    cases.push_back({value, bits});
    cases.push_back({-value, bits | sign_bit});
  };
  for (unsigned bits = 0; bits < infinity_bits<Half>; ++bits) {
    const auto value = static_cast<float>(defined_value<Half>(bits));
    const auto tie = static_cast<float>((value + defined_value<Half>(bits + 1)) / 2);
    add(std::nextafter(value, 0.0F), bits);
    add(value, bits);
    add(std::nextafter(value, far), bits);
    add(std::nextafter(tie, 0.0F), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, far), bits + 1);
  }
  add(std::numeric_limits<float>::max(), infinity_bits<Half>);
  add(far, infinity_bits<Half>);
  return cases;
}

/// The boundaries, floats of every exponent, and NaNs with any one bit of payload.
template <class Half>
std::vector<float> hard_floats() {
  std::vector<float> floats;
  for (const Rounding& each : boundaries<Half>()) floats.push_back(each.value);
  Random random{8};
  for (int i = 0; i < 50'000; ++i) {
    floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random.between(0, ~0U))));
  }
  for (int bit = 0; bit < 23; ++bit)
    floats.push_back(std::bit_cast<float>(0x7F800000U | 1U << bit));
  return floats;
}

template <class T>
auto bits_of(const std::vector<T>& numbers) {
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;
  std::vector<Bits> bits(numbers.size());
  std::ranges::transform(numbers, bits.begin(), [](T x) { return std::bit_cast<Bits>(x); });
  return bits;
}

template <class To, class From>
std::vector<To> one_by_one(const std::vector<From>& from) {
  std::vector<To> to(from.size());
  std::ranges::transform(from, to.begin(), [](From x) { return static_cast<To>(x); });
  return to;
}

template <class To, class From>
std::vector<To> converted(const kd::Config& config, const std::vector<From>& from) {
  std::vector<To> to(from.size());
  kd::convert(kd::RuntimeDispatcher{config}, kd::view(from, {from.size()}),
              kd::view(to, {to.size()}));
  return to;
}

template <class To, class From>
testing::AssertionResult agrees_in_any_rounding_mode(const std::vector<From>& from) {
  const auto expected = bits_of(one_by_one<To>(from));
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    for (const kd::Path path : {kd::Path::Simd, kd::Path::Common}) {
      if (std::fesetround(mode) != 0) return testing::AssertionFailure() << "no mode " << mode;
      const auto found = bits_of(converted<To>({.path = path, .max_threads = 1}, from));
      std::fesetround(FE_TONEAREST);
      if (found != expected) return testing::AssertionFailure() << path << ", mode " << mode;
    }
  }
  return testing::AssertionSuccess();
}

template <class Half>
bool is_tie(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  const auto rounded = [](std::uint32_t next) { return Half(std::bit_cast<float>(next)).bits(); };
  return bits % 2 == 0 && rounded(bits - 1) != rounded(bits + 1);
}

template <class From, class To, std::size_t Rank>
testing::AssertionResult converts(Random& random, const Extents<Rank>& extents, Storage source,
                                  Storage target) {
  const Tensor<From, Rank> from(random, extents, source);
  Values expected;
  for_each_element(from.view(), [&](From& x) {
    if constexpr (std::same_as<From, float>) x = is_tie<To>(x) ? 0 : x;
    expected.push_back(static_cast<To>(x));
  });
  for (const kd::Config& config :
       Configs{{.max_threads = 1}, {.kernel = eager}, {.path = kd::Path::Common}}) {
    const Tensor<To, Rank> to(random, extents, target, Fill::Poison);
    kd::convert(kd::RuntimeDispatcher{config}, from.input(), to.view());
    testing::AssertionResult result = holds(to, expected);
    if (!result) {
      return result << '\n' << testing::PrintToString(extents) << source << " to " << target;
    }
  }
  return testing::AssertionSuccess();
}

template <class Half>
class Convert : public testing::Test {};

using HalfTypes = testing::Types<kd::bfloat16, kd::float16>;
TYPED_TEST_SUITE(Convert, HalfTypes);

TYPED_TEST(Convert, EveryNumberWidensExactly) {
  for (const TypeParam number : every_number<TypeParam>()) {
    const unsigned size = number.bits() & ~sign_bit;
    const float found = number;
    ASSERT_EQ(std::signbit(found), number.bits() >= sign_bit);
    ASSERT_EQ(std::isnan(found), size > infinity_bits<TypeParam>) << number.bits();
    ASSERT_EQ(std::isinf(found), size == infinity_bits<TypeParam>) << number.bits();
    if (std::isfinite(found)) {
      ASSERT_EQ(std::abs(found), defined_value<TypeParam>(size)) << number.bits();
    }
  }
}

TYPED_TEST(Convert, RoundsToNearestWithTiesToEven) {
  for (const auto& [value, bits] : boundaries<TypeParam>()) {
    ASSERT_EQ(TypeParam(value).bits(), bits) << value;
  }
}

TYPED_TEST(Convert, EveryNanStaysOne) {
  for (std::uint32_t payload = 1; payload < 1U << 23; payload += payload < 1U << 17 ? 1 : 127) {
    ASSERT_TRUE(std::isnan(float{TypeParam(std::bit_cast<float>(0x7F800000U | payload))}));
    ASSERT_TRUE(std::isnan(float{TypeParam(std::bit_cast<float>(~payload | 1))}));
  }
}

TYPED_TEST(Convert, VectorsGiveTheScalarBits) {
  std::vector<float> floats = hard_floats<TypeParam>();
  std::erase_if(floats, is_tie<TypeParam>);
  EXPECT_TRUE(agrees_in_any_rounding_mode<float>(every_number<TypeParam>()));
  EXPECT_TRUE(agrees_in_any_rounding_mode<TypeParam>(floats));
}

// Ties have a test of their own, since Bochs 2.7 rounds those of float16 away from zero.
TYPED_TEST(Convert, VectorsBreakTiesAlike) {
  std::vector<float> floats = hard_floats<TypeParam>();
  std::erase_if(floats, [](float x) { return !is_tie<TypeParam>(x); });
  EXPECT_GE(floats.size(), 2 * infinity_bits<TypeParam>);
  EXPECT_TRUE(agrees_in_any_rounding_mode<TypeParam>(floats));
}

#if defined(__SSE__) || defined(__aarch64__)
TYPED_TEST(Convert, KeepsDenormalsThatArithmeticWouldFlush) {
  std::vector<float> floats = hard_floats<TypeParam>();
  std::erase_if(floats, [](float x) { return !(std::abs(x) < 0x1p-13F) || is_tie<TypeParam>(x); });
  const std::vector<TypeParam> halves = every_number<TypeParam>();
  const auto narrowed = bits_of(one_by_one<TypeParam>(floats));
  const auto widened = bits_of(one_by_one<float>(halves));

  const std::uint64_t usual = float_mode();
  set_float_mode(usual | flush_denormals);
  for (const kd::Config& config :
       Configs{{.max_threads = 1}, {.kernel = eager}, {.path = kd::Path::Common}}) {
    EXPECT_TRUE(bits_of(converted<TypeParam>(config, floats)) == narrowed) << config;
    EXPECT_TRUE(bits_of(converted<float>(config, halves)) == widened) << config;
  }
  set_float_mode(usual);
}
#endif

TYPED_TEST(Convert, RowsOfEveryLengthStayInBounds) {
  Random random{8};
  for (Index count = 0; count <= 50; ++count) {
    ASSERT_TRUE((converts<float, TypeParam, 1>(random, {count}, Storage::Dense, Storage::Dense)));
    ASSERT_TRUE((converts<TypeParam, float, 1>(random, {count}, Storage::Dense, Storage::Dense)));
  }
}

TYPED_TEST(Convert, AnyLayout) {
  Random random{8};
  for (int round = 0; round < 200; ++round) {
    const Extents<3> extents{random.among({1, 1, 2, 17}), random.among({0, 1, 3, 16, 33, 70}),
                             random.among({1, 2, 9, 32, 67})};
    const Storage source = random.among(input_storages);
    const Storage target = random.among(output_storages);
    ASSERT_TRUE((converts<float, TypeParam>(random, extents, source, target)));
    ASSERT_TRUE((converts<TypeParam, float>(random, extents, source, target)));
  }
}

TYPED_TEST(Convert, ErrorsNameTheCauseAndWriteNothing) {
  std::vector<float> wide(6, 1);
  std::vector<TypeParam> narrow(6);
  const auto refused = [&](kd::View<TypeParam, 2> to, Phrases words) {
    return refuses([&] { kd::convert(kd::view(wide, {2, 3}), to); }, words);
  };
  EXPECT_TRUE(refused(kd::view(narrow, {3, 2}), {"convert", "[3, 2]", "[2, 3]"}));
  EXPECT_TRUE(refused(kd::view(narrow, {2, 3}, {0, 1}), {"to overlaps itself"}));
  EXPECT_TRUE(
      refused(kd::view(reinterpret_cast<TypeParam*>(wide.data()), {2, 3}), {"to overlaps from"}));
  EXPECT_EQ(one_by_one<float>(narrow), std::vector<float>(6, 0));
  EXPECT_EQ(wide, std::vector<float>(6, 1));
}

}  // namespace convert_test
