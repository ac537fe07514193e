// C = A * B in mixed types. A and C are row-major. Every value is a whole number of at most 8 bits,
// over 128 in the floating types, so all types hold the same operands without rounding.
#pragma once

#include <array>
#include <type_traits>

#include "harness/matmul_workload.hpp"

namespace bench {

template <class A, class C>
class PrecisionWorkload final : public Workload {
 public:
  explicit PrecisionWorkload(const Case& spec)
      : m(spec.integer("m")),
        n(spec.integer("n")),
        k(spec.integer("k")),
        packed(spec.flag("packed")),
        b_layout(k, n, spec.flag("transpose_b"), 0),
        copies_(spec.integer("copies")),
        a_codes_(codes_of(spec.text("activations"), 0)),
        b_codes_(codes_of(spec.text("weights"), 1)),
        step_(step_of(spec.text("weights"))),
        a(operand<A>(m * k, a_codes_)),
        c(m * n, 2, [](Index) { return C{}; }) {}

  // The contestant makes B, in the type that it wants and as often as `copies` says.
  template <class B>
  Buffer<B> make_b() const {
    return operand<B>(k * n, b_codes_);
  }
  int b_code(Index row, Index column) const { return b_codes_.at(b_layout.offset(0, row, column)); }

  Index copies() const override { return copies_; }
  void poison_output() override { std::fill_n(c.data(), c.size(), poison); }

  Errors errors() const override {
    const auto is_bad = [](C value) { return value == poison || !std::isfinite(value); };
    if (std::any_of(c.data(), c.data() + c.size(), is_bad)) return Errors::incomplete();
    Errors errors;
    for (const Index position : sample_positions(m * n, 64)) {
      const Index row = position / n, column = position % n;
      double sum = 0, magnitude = 0, a_squares = 0;
      for (Index i = 0; i < k; ++i) {
        const double left = a_codes_.at(row * k + i) * unit;
        const double right = b_code(i, column) * unit;
        sum += left * right;
        magnitude += std::abs(left * right);
        a_squares += left * left;
      }
      // Roundings to a step are independent, and this is over seven standard deviations of their
      // sum.
      const double rounding = 3 * step_ * std::sqrt(a_squares);
      const double tolerance = integers ? 0.5 : 4e-6 * magnitude + rounding;
      errors.add(c[position], sum, tolerance);
    }
    return errors;
  }

  const Index m, n, k;
  const bool packed;  // whether B may be prepared before timing
  const MatrixLayout b_layout;

 private:
  static constexpr bool integers = std::is_integral_v<C>;
  static constexpr double unit = integers ? 1 : 1.0 / 128;
  static constexpr C poison = std::numeric_limits<C>::max();

  // Random whole numbers from `lowest` up, of which only the bits of `mask` vary.
  struct Codes {
    std::uint32_t operand;
    int lowest, mask;

    int draw(Index i) const { return int(scramble(std::uint32_t(i) + (operand << 31)) & mask); }
    int at(Index i) const { return lowest + draw(i); }
  };

  static Codes codes_of(const std::string& type, std::uint32_t operand) {
    if (type == "u7") return {operand, 0, 0x7F};
    if (type == "u8") return {operand, 0, 0xFF};
    return {operand, -128, type == "q4" ? 0xF0 : 0xFF};
  }

  // How far apart the levels are that a contestant may round an operand to.
  static double step_of(const std::string& weights) {
    return weights == "q8" ? 1.0 / 127 : weights == "q4" ? 1.0 / 14 : 0;
  }

  template <class T>
  static Buffer<T> operand(Index size, const Codes& codes) {
    std::array<T, 256> values{};
    for (int i = 0; i <= codes.mask; ++i) values[i] = T(float((codes.lowest + i) * unit));
    return {size, codes.operand, [&](Index i) { return values[codes.draw(i)]; }};
  }

  const Index copies_;
  const Codes a_codes_, b_codes_;
  const double step_;

 public:
  Buffer<A> a;
  Buffer<C> c;
};

}  // namespace bench
