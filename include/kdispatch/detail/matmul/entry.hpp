// The entry to matmul. It tells the kinds of product apart by the types of the arguments, refuses
// other mixes when compiling, and tries the fast path for small products (small.hpp) before the
// general one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/matmul/checks.hpp"
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/matmul/small.hpp"
#include "kdispatch/detail/matmul/two_batch_axes.hpp"
#include "kdispatch/types/matmul_options.hpp"

namespace kdispatch::detail {

/// B's elements, for any class that derives from these too. Those that know their format
/// only when running count as bytes.
template <class B, std::size_t Rank>
B* element_pointer(const View<B, Rank>& b);
template <class B>
B* element_pointer(const PackedWeights<B>& b);
std::byte* element_pointer(const QuantizedWeights& b);
std::byte* element_pointer(const Weights& b);
template <class Rhs>
using ElementOf =
    std::remove_pointer_t<decltype(detail::element_pointer(std::declval<const Rhs&>()))>;

/// The options for B's and C's elements. It keeps a braced list from taking part in deduction.
template <class B, class T>
using MatmulOptionsFor = std::conditional_t<
    InputOf<B, std::int8_t>, std::conditional_t<Real<T>, IntegerMatmulOptions, ZeroPointOptions>,
    MatmulOptions<std::conditional_t<InputOf<T, double> && !InputOf<B, std::byte>, double, float>>>;

template <class Rhs>
concept AnyRhs = requires {
  typename ElementOf<Rhs>;
};

/// A parameter type that accepts any view or weights. `KDISPATCH_NAME_WRONG_ARGUMENTS` uses it to
/// name an argument that is neither.
struct SomeViewOrWeights {
  template <AnyRhs Rhs>
  SomeViewOrWeights(const Rhs&);  // NOLINT(google-explicit-constructor)
};

template <class A, class B, class T>
concept RealOperands = Real<T> && InputOf<A, T> && InputOf<B, T>;

template <class A, class B, class T>
concept HalfOperands = Half<std::remove_const_t<B>> && std::same_as<T, float> &&
    (InputOf<A, float> || InputOf<A, std::remove_const_t<B>>);

template <class A, class B, class T>
concept IntegerOperands = (InputOf<A, std::uint8_t> ||
                           InputOf<A, std::int8_t>)&&InputOf<B, std::int8_t> &&
                          (std::same_as<T, std::int32_t> || std::same_as<T, float>);

template <class A, class B, class T>
constexpr void refuse_matmul_types() {
  static_assert(!std::is_const_v<T>, "kdispatch: the output must be a view of mutable elements");
  static_assert(
      std::is_const_v<T>,
      "kdispatch: matmul takes float operands, or double ones; or float or 16-bit floats "
      "times that 16-bit type, into float; or uint8_t or int8_t times int8_t, into "
      "int32_t or float; or float times QuantizedWeights, into float, and so for Weights");
}

// Defined in joined.hpp, which comes with `Weights`.
struct JoinedWeights;
template <class D>
void multiply_joined(const Call<D>& call, const Product<float>& whole,
                     const JoinedWeights& weights);

template <class B, class D, class A, std::size_t RankA, class Rhs, class C, class Options>
[[gnu::noinline]] void general_matmul(const D& dispatcher, const View<A, RankA>& a, const Rhs& b,
                                      const C& c, const Options& options) {
  auto product = checked_product<std::remove_const_t<B>>(dispatcher.config(), a, b, c, options);
  if constexpr (std::same_as<Rhs, JoinedWeights>) {
    multiply_joined(Call(dispatcher), product, b);
  } else {
    if constexpr (std::same_as<Rhs, PackedMatrix> && std::same_as<B, float> &&
                  CallOf<D>::may_be_fast) {
      if (product.type == ElementType::Q16)
        return run_product<float, Q16Code>(Call(dispatcher), product);
    }
    run_product<std::remove_const_t<A>, std::remove_const_t<B>>(Call(dispatcher), product);
  }
}

/// Of packed floats, the form that so many `rows` multiply faster. It is picked ahead of the plan,
/// so that the floats of a tiny matrix can take the fast path, which makes none.
inline const PackedMatrix& form_for(const Config& config, Index rows, const PackedMatrix& b) {
  if (b.floats == nullptr || config.precision != Precision::Fast) return b;
  const MatmulProblem problem{.m = rows, .n = b.n, .k = b.k, .b = Layout::Packed};
  return as_packed(config, problem, this_process().machine).type == ElementType::F32 ? *b.floats
                                                                                     : b;
}

/// `dispatcher` may be a `Call` too.
template <class D, class A, std::size_t RankA, class Rhs, class T, std::size_t RankC, class Options>
void run_matmul(const D& dispatcher, const View<A, RankA>& a, const Rhs& b, const View<T, RankC>& c,
                const Options& options) {
  using B = ElementOf<Rhs>;
  const auto& rhs = [&]() -> const auto& {
    if constexpr (AnyView<Rhs>) {
      return b;
    } else if constexpr (std::same_as<B, float> && CallOf<D>::may_be_fast) {
      return form_for(dispatcher.config(), a.extents()[RankA - 2], Access::contents(b));
    } else {
      return Access::contents(b);
    }
  }
  ();
  if constexpr (RealOperands<A, B, T>) {
    if constexpr (RankA == 2 && RankC == 2 && !AnyView<Rhs>) {
      if (rhs.type != ElementType::Q16 &&
          try_small_matmul<D, A, T>(
              dispatcher, a, reinterpret_cast<const T*>(rhs.data.get()),
              {rhs.extents(), rhs.width, 1, rhs.panel_stride / Index{sizeof(T)}}, c, options))
        return;
    } else if constexpr (RankA == 2 && RankC == 2 && std::convertible_to<Rhs, View<const T, 2>>) {
      if (try_small_matmul<D, A, T>(dispatcher, a, b.data(),
                                    {b.extents(), b.strides()[0], b.strides()[1], 0}, c, options))
        return;
    }
    general_matmul<B>(dispatcher, a, rhs, c, options);
  } else if constexpr (HalfOperands<A, B, T> || IntegerOperands<A, B, T> ||
                       (std::same_as<B, std::byte> && !AnyView<Rhs> && RealOperands<A, float, T>)) {
    general_matmul<B>(dispatcher, a, rhs, c, options);
  } else {
    refuse_matmul_types<A, B, T>();
  }
}

template <class D, class A, std::size_t RankA, class Rhs, class T, class Options>
void run_matmul(const D& dispatcher, const View<A, RankA>& a, const Rhs& b, const View<T, 4>& c,
                const Options& options) {
  for_each_batch(Call(dispatcher), a, b, c, [&](const auto& call, const auto&... operands) {
    run_matmul(call, operands..., options);
  });
}

/// Below the threshold the path is `Simd` on every machine, so the others need not be instantiated.
constexpr Config with_settled_path(Config config, Index rows) {
  const bool open = settled_plan(config, OpKind::Matmul, all_paths).path == Path::Auto;
  if (open && rows < config.kernel.neon_seq_threshold) config.path = Path::Simd;
  return config;
}

/// Takes pointers, so that the static call need not keep its views in memory.
template <Index M, Index N, Index K, class D, class T>
[[gnu::noinline]] void matmul_unresolved(const D& dispatcher, const T* a, const T* b, T* c,
                                         const MatmulOptions<T>& options = {}) {
  const auto run = [&](const auto& call) {
    run_matmul(call, view(a, {M, K}), view(b, {K, N}), view(c, {M, N}), options);
  };
  if constexpr (requires { dispatcher.tuning(); }) {
    run(dispatcher);
  } else {
    run(CallFor<FixedConfig<with_settled_path(D::config(), M)>>(dispatcher));
  }
}

/// Without options, the product has no epilogue to compile.
template <Index M, Index N, Index K, class T, class D, class... Options>
[[gnu::always_inline]] inline void run_static_matmul(const D& dispatcher, const T* a, const T* b,
                                                     T* c, const Options&... options) {
  if (!try_static_matmul<M, N, K>(dispatcher, a, b, c, options...))
    matmul_unresolved<M, N, K>(dispatcher, a, b, c, options...);
}

}  // namespace kdispatch::detail
