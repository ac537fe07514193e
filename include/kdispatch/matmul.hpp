#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kdispatch/detail/matmul/checks.hpp"
#include "kdispatch/detail/matmul/coded_checks.hpp"
#include "kdispatch/detail/matmul/coded_matmul.hpp"
#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/matmul/small.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/matmul_options.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/view.hpp"

// GCC 12 at -O3 takes the bias of default options, which is never read, for an uninitialised one.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace kdispatch {

class QuantizedWeights;

namespace detail {

/// B's elements, for any class that derives from these too. Quantized weights count as bytes.
template <class B, std::size_t Rank>
B* element_pointer(const View<B, Rank>& b);
template <class B>
B* element_pointer(const PackedWeights<B>& b);
std::byte* element_pointer(const QuantizedWeights& b);
template <class Rhs>
using ElementOf =
    std::remove_pointer_t<decltype(detail::element_pointer(std::declval<const Rhs&>()))>;

/// The options for B's and C's elements. It keeps a braced list from taking part in deduction.
template <class B, class T>
using MatmulOptionsFor = std::conditional_t<
    InputOf<B, std::int8_t>, std::conditional_t<Real<T>, IntegerMatmulOptions, ZeroPointOptions>,
    std::conditional_t<InputOf<B, std::byte>, QuantizedMatmulOptions,
                       MatmulOptions<std::conditional_t<InputOf<T, double>, double, float>>>>;

template <class Rhs>
concept AnyQuantized = std::convertible_to<const Rhs*, const QuantizedWeights*>;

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
  static_assert(std::is_const_v<T>,
                "kdispatch: matmul takes float operands, or double ones; or float or 16-bit floats "
                "times that 16-bit type, into float; or uint8_t or int8_t times int8_t, into "
                "int32_t or float; or float times QuantizedWeights, into float");
}

template <class B, class D, class A, class Rhs, class C, class Options>
void coded_matmul(const D& dispatcher, const A& a, const Rhs& b, const C& c,
                  const Options& options) {
  auto product = checked_coded_product<std::remove_const_t<B>>(a, b, c, options);
  run_matmul(dispatcher, product);
}

template <class D, class A, class B, class C, class Options>
[[gnu::noinline]] void general_matmul(const D& dispatcher, const A& a, const B& b, const C& c,
                                      const Options& options) {
  auto batch = checked_batch(a, b.extents(), c, options);
  if constexpr (requires { b.panels; }) {
    batch.first.b = {b.panels.get(), b.width, 1};
    batch.first.b_panel = b.panel_stride;
  } else {
    check_apart("matmul", "c", c, "b", b);
    batch.first.b = matrix_of(b);
    batch.b_step = batch_step(b);
  }
  drop_unread_operands(batch);
  run_matmul(dispatcher, batch);
}

}  // namespace detail

/// C = activation(alpha * A * B + beta * C + bias), for A [m, k], B [k, n] and C [m, n]. Rank 3 is
/// a batch, where an extent of 1 or a plain matrix broadcasts. 16-bit floats are summed in float,
/// and 8-bit integers in int32.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
            const View<T, RankC>& c, const detail::MatmulOptionsFor<B, T>& options = {}) {
  if constexpr (detail::RealOperands<A, B, T>) {
    if constexpr (RankA == 2 && RankB == 2 && RankC == 2) {
      const detail::SmallRhs rhs{b.extents(), b.strides()[0], b.strides()[1], 0};
      if (detail::try_small_matmul<D, A, T>(dispatcher, a, b.data(), rhs, c, options)) return;
    }
    detail::general_matmul(dispatcher, a, b, c, options);
  } else if constexpr (detail::HalfOperands<A, B, T> || detail::IntegerOperands<A, B, T>) {
    detail::coded_matmul<B>(dispatcher, a, b, c, options);
  } else {
    detail::refuse_matmul_types<A, B, T>();
  }
}

/// The same with packed weights for B.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, class T, std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const PackedWeights<B>& b,
            const View<T, RankC>& c, const detail::MatmulOptionsFor<B, T>& options = {}) {
  const auto& packed = detail::Access::contents(b);
  if constexpr (detail::RealOperands<A, B, T>) {
    if constexpr (RankA == 2 && RankC == 2) {
      const detail::SmallRhs rhs{packed.extents(), packed.width, 1, packed.panel_stride};
      if (detail::try_small_matmul<D, A, T>(dispatcher, a, packed.panels.get(), rhs, c, options))
        return;
    }
    detail::general_matmul(dispatcher, a, packed, c, options);
  } else if constexpr (detail::HalfOperands<A, B, T> || detail::IntegerOperands<A, B, T>) {
    detail::coded_matmul<B>(dispatcher, a, packed, c, options);
  } else {
    detail::refuse_matmul_types<A, B, T>();
  }
}

/// The same with quantized weights for B.
template <detail::AnyDispatcher D, class A, std::size_t RankA, detail::AnyQuantized B, class T,
          std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const B& b, const View<T, RankC>& c,
            const QuantizedMatmulOptions& options = {}) {
  if constexpr (detail::InputOf<A, float> && std::same_as<T, float>) {
    detail::coded_matmul<std::byte>(dispatcher, a, detail::Access::contents(b), c, options);
  } else {
    detail::refuse_matmul_types<A, B, T>();
  }
}

/// Quantized weights take the options of float weights too, so that one layer can serve both.
template <detail::AnyDispatcher D, detail::AnyView A, detail::AnyQuantized B, detail::AnyView C,
          std::same_as<MatmulOptions<float>> Options>
void matmul(const D& dispatcher, const A& a, const B& b, const C& c, const Options& options) {
  matmul(dispatcher, a, b, c, {options.alpha, options.beta, options.bias, options.activation});
}

namespace detail {

/// Below the threshold the path is `Simd` on every machine, so the others need not be instantiated.
constexpr Config with_settled_path(Config config, Index rows) {
  const bool open = settled_plan(config, OpKind::Matmul, all_native_paths).path == Path::Auto;
  if (open && rows < config.kernel.neon_seq_threshold) config.path = Path::Simd;
  return config;
}

/// Takes pointers, so that the static call need not keep its views in memory.
template <Index M, Index N, Index K, class D, class T, class... Options>
[[gnu::noinline]] void matmul_unresolved([[maybe_unused]] const D& dispatcher, const T* a,
                                         const T* b, T* c, const Options&... options) {
  if constexpr (!requires { dispatcher.tuning(); }) {
    matmul(Dispatcher<with_settled_path(D::config(), M)>{}, view(a, {M, K}), view(b, {K, N}),
           view(c, {M, N}), options...);
  } else {
    matmul(dispatcher, view(a, {M, K}), view(b, {K, N}), view(c, {M, N}), options...);
  }
}

}  // namespace detail

/// With static extents, a tiny product has no loop bounds, strides or plan left to run time.
template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
requires detail::RealOperands<A, B, T>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c) {
  if (detail::try_static_matmul<M, N, K, D, T>(a.data(), b.data(), c.data())) return;
  detail::matmul_unresolved<M, N, K, D, T>(dispatcher, a.data(), b.data(), c.data());
}

template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
requires detail::RealOperands<A, B, T>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c,
                                          const detail::MatmulOptionsFor<B, T>& options) {
  if (detail::try_static_matmul<M, N, K, D, T>(a.data(), b.data(), c.data(), options)) return;
  detail::matmul_unresolved<M, N, K, D, T>(dispatcher, a.data(), b.data(), c.data(), options);
}

/// Without a dispatcher, a call uses `Dispatcher<Config{}>`.
template <detail::AnyView A, class B, detail::AnyView C>
[[gnu::always_inline]] inline void matmul(const A& a, const B& b, const C& c) {
  matmul(Dispatcher<>{}, a, b, c);
}

template <detail::AnyView A, class B, detail::AnyView C>
[[gnu::always_inline]] inline void matmul(
    const A& a, const B& b, const C& c,
    const detail::MatmulOptionsFor<detail::ElementOf<B>, typename C::element_type>& options) {
  matmul(Dispatcher<>{}, a, b, c, options);
}

template <detail::AnyView A, detail::AnyQuantized B, detail::AnyView C,
          std::same_as<MatmulOptions<float>> Options>
void matmul(const A& a, const B& b, const C& c, const Options& options) {
  matmul(Dispatcher<>{}, a, b, c, options);
}

}  // namespace kdispatch

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
