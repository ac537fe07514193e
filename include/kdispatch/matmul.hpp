#pragma once

#include <optional>
#include <type_traits>

#include "kdispatch/activation.hpp"
#include "kdispatch/detail/driver/matmul.hpp"
#include "kdispatch/detail/matmul_checks.hpp"
#include "kdispatch/dispatcher.hpp"
#include "kdispatch/packed_weights.hpp"
#include "kdispatch/view.hpp"

namespace kdispatch {

template <class T>
struct MatmulOptions {
  T alpha = 1;
  T beta = 0;
  /// One value for each column of C.
  std::optional<View<const T, 1>> bias{};
  Activation activation = Activation::None;
};

namespace detail {

/// Keeps a braced list of options from taking part in deduction.
template <class T>
using MatmulOptionsFor = MatmulOptions<std::remove_const_t<T>>;

template <class A, class B, class T>
constexpr void check_matmul_types() {
  static_assert(!std::is_const_v<T>, "kdispatch: the output must be a view of mutable elements");
  static_assert(Real<T> && InputOf<A, T> && InputOf<B, T>,
                "kdispatch: matmul takes float operands, or double ones");
}

/// Whether the config alone settles that a static product runs on one thread of `Path::Simd`.
template <class D, class T>
constexpr bool is_resolved_when_compiling([[maybe_unused]] Index m, [[maybe_unused]] Index n,
                                          [[maybe_unused]] Index k) {
#ifndef KDISPATCH_SEPARATE_COMPILATION
  if constexpr (has_static_config<D>) {
    constexpr Machine least_favourable{.threads = 2, .l1_bytes = Index{16} << 10};
    const MatmulProblem problem{.m = m, .n = n, .k = k, .type = element_type_of<T>};
    const MatmulPlan plan = plan_op(D::config(), problem, least_favourable);
    return volume(m, n, k) > 0 && plan.path == Path::Simd && plan.threads == 1 &&
           !plan.transposed &&
           operand_elements(problem) * sizeof(T) <= volume(least_favourable.l1_bytes);
  }
#endif
  return false;
}

template <Index Inputs, Index Outputs, class T>
[[gnu::always_inline]] inline bool dense_overlap(const T* input, const T* output) {
  const auto distance =
      reinterpret_cast<std::uintptr_t>(output) - reinterpret_cast<std::uintptr_t>(input);
  return distance + (Outputs - 1) * sizeof(T) < (Inputs + Outputs - 1) * sizeof(T);
}

}  // namespace detail

/// C = activation(alpha * A * B + beta * C + bias), for A [m, k], B [k, n] and C [m, n]. Rank 3 is
/// a batch, where an extent of 1 or a plain matrix broadcasts.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, std::size_t RankB, class T,
          std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const View<B, RankB>& b,
            const View<T, RankC>& c, const detail::MatmulOptionsFor<T>& options = {}) {
  detail::check_matmul_types<A, B, T>();
  detail::Batch<T> batch = detail::checked_batch(a, b.extents(), c, options);
  detail::check_apart("matmul", "c", c, "b", b);
  batch.first.b = detail::matrix_of(b);
  batch.b_step = detail::batch_step(b);
  detail::drop_unread_operands(batch);
  detail::run_matmul(dispatcher, batch);
}

/// The same with packed weights for B.
template <detail::AnyDispatcher D, class A, std::size_t RankA, class B, class T, std::size_t RankC>
void matmul(const D& dispatcher, const View<A, RankA>& a, const PackedWeights<B>& b,
            const View<T, RankC>& c, const detail::MatmulOptionsFor<T>& options = {}) {
  detail::check_matmul_types<A, B, T>();
  const detail::PackedMatrix<T>& packed = detail::Access::contents(b);
  detail::Batch<T> batch =
      detail::checked_batch(a, detail::Indices<2>{packed.k, packed.n}, c, options);
  batch.first.b = {packed.panels.get(), packed.width, 1};
  batch.first.b_panel = packed.panel_stride;
  detail::drop_unread_operands(batch);
  detail::run_matmul(dispatcher, batch);
}

namespace detail {

/// Takes pointers, so that the static call need not keep its views in memory.
template <Index M, Index N, Index K, class D, class T, class... Options>
[[gnu::noinline]] void matmul_unresolved(const D& dispatcher, const T* a, const T* b, T* c,
                                         const Options&... options) {
  matmul(dispatcher, view(a, {M, K}), view(b, {K, N}), view(c, {M, N}), options...);
}

template <Index M, Index N, Index K, class D, class T, class... Options>
[[gnu::always_inline]] inline void matmul_static(const D& dispatcher, const T* a, const T* b, T* c,
                                                 const Options&... options) {
  if constexpr (is_resolved_when_compiling<D, T>(M, N, K)) {
    // Errors, the log and the rare options are the general call's business.
    const Process& process = this_process();
    if (!process.verbose && !dense_overlap<M * K, M * N>(a, c) &&
        !dense_overlap<K * N, M * N>(b, c) &&
        ((options.alpha != 0 && (!options.bias || options.bias->strides()[0] == 1)) && ...)) {
      return multiply_static<M, N, K>(process.machine.isa, a, b, c,
                                      checked_epilogue(view<M, N>(c), options)...);
    }
  }
  matmul_unresolved<M, N, K>(dispatcher, a, b, c, options...);
}

}  // namespace detail

/// With static extents, a tiny product has no loop bounds, strides or plan left to run time.
template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c) {
  detail::check_matmul_types<A, B, T>();
  detail::matmul_static<M, N, K, D, T>(dispatcher, a.data(), b.data(), c.data());
}

template <detail::AnyDispatcher D, class A, class B, class T, Index M, Index N, Index K>
[[gnu::always_inline]] inline void matmul(const D& dispatcher, const StaticView<A, M, K>& a,
                                          const StaticView<B, K, N>& b,
                                          const StaticView<T, M, N>& c,
                                          const detail::MatmulOptionsFor<T>& options) {
  detail::check_matmul_types<A, B, T>();
  detail::matmul_static<M, N, K, D, T>(dispatcher, a.data(), b.data(), c.data(), options);
}

/// Without a dispatcher, a call uses `Dispatcher<Config{}>`.
template <class A, class B, class C>
[[gnu::always_inline]] inline void matmul(const A& a, const B& b, const C& c) {
  matmul(Dispatcher<>{}, a, b, c);
}

template <class A, class B, class C>
requires(!detail::AnyDispatcher<A>) [[gnu::always_inline]] inline void matmul(
    const A& a, const B& b, const C& c,
    const detail::MatmulOptionsFor<typename C::element_type>& options) {
  matmul(Dispatcher<>{}, a, b, c, options);
}

}  // namespace kdispatch
