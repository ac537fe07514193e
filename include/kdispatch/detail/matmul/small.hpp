// The short way for a product that takes less time than checking and planning it in general would.
// It accepts only what is plainly right, and leaves errors and the log to the general way.
#pragma once

#include <cstdint>

#include "kdispatch/detail/kernels/matmul.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"
#include "kdispatch/types/view.hpp"

namespace kdispatch::detail {

/// True if two runs of elements are disjoint.
template <class T>
[[gnu::always_inline]] inline bool runs_apart(const T* input, Index inputs, const T* output,
                                              Index outputs) {
  const auto distance =
      reinterpret_cast<std::uintptr_t>(output) - reinterpret_cast<std::uintptr_t>(input);
  return distance + (outputs - 1) * sizeof(T) >= (inputs + outputs - 1) * sizeof(T);
}

/// True if the kernels take the options as they are, for an output of `n` columns in `span`
/// elements.
template <class T, class Options>
[[gnu::always_inline]] inline bool is_direct(const Options& options, const T* c, Index n,
                                             Index span) {
  return options.alpha != 0 && activator_of<T>(options).is_valid() &&
         (!options.bias || (options.bias->extents()[0] == n && options.bias->strides()[0] == 1 &&
                            runs_apart(options.bias->data(), n, c, span)));
}

template <class T, class Options>
[[gnu::always_inline]] inline Epilogue<T> direct_epilogue(const Options& options, Matrix<T> c) {
  return {options.alpha,
          options.beta,
          c,
          {options.bias ? options.bias->data() : nullptr, 0, 1},
          activator_of<T>(options)};
}

/// A call that needs no threads still refuses a pool that has none. A `Call` has asked already.
template <class D>
[[gnu::always_inline]] inline void check_pool([[maybe_unused]] const D& dispatcher) {
  if constexpr (!std::derived_from<D, Context>) Access::pool(dispatcher).threads();
}

struct SmallRhs {
  Indices<2> extents;
  Index row;
  Index col;
  Index panel;  ///< 0 unless it is packed
};

/// Returns whether it did the product.
template <class D, class A, class T, class Options>
[[gnu::always_inline]] inline bool try_small_matmul(const D& dispatcher, const View<A, 2>& a,
                                                    const T* b, const SmallRhs& rhs,
                                                    const View<T, 2>& c, const Options& options) {
  if constexpr (std::derived_from<D, Context>) {
    if (dispatcher.dry_run) return false;
  }
  if constexpr (CallOf<D>::paths(OpKind::Matmul, all_paths).simd) {
    const Process& process = this_process();
    const auto [m, n] = c.extents();
    const Index k = a.extents()[1];
    if (process.verbose ||
        !is_small(dispatcher.config(), m, n, k, element_type_of<T>, process.machine,
                  rhs.panel != 0) ||
        a.extents()[0] != m || rhs.extents[0] != k || rhs.extents[1] != n) {
      return false;
    }
    const auto [a_row, a_col] = a.strides();
    const auto [c_row, c_col] = c.strides();
    if ((a_row | a_col | rhs.row) < 0 || rhs.col != 1 || c_col != 1 || c_row < n) return false;
    const Index span = (m - 1) * c_row + n;
    if (!runs_apart<T>(a.data(), (m - 1) * a_row + (k - 1) * a_col + 1, c.data(), span) ||
        (rhs.panel == 0 && !runs_apart<T>(b, (k - 1) * rhs.row + n, c.data(), span)) ||
        !is_direct<T>(options, c.data(), n, span)) {
      return false;
    }
    check_pool(dispatcher);
    const MatmulKernels<T>& kernels = matmul_kernels<T>(process.machine.isa);
    // A copy of kdispatch in another shared object may have packed B for another instruction set.
    if (rhs.panel != 0 && rhs.row != kernels.panel_width) return false;
    const Matrix<T> output{c.data(), c_row, 1};
    if (is_tiny(m, n, kernels.lanes) && direct_epilogue(options, output).is_plain()) {
      kernels.multiply_tiny(a.data(), b, c.data(), {m, n, k, a_row, a_col, rhs.row, c_row});
      return true;
    }
    const Panels<T> panels{b, rhs.row, rhs.panel != 0 ? rhs.panel : kernels.panel_width};
    kernels.multiply(
        {m, n, k, {a.data(), a_row, a_col}, panels, output, direct_epilogue(options, output)});
    return true;
  } else {
    return false;
  }
}

/// The same for extents known when compiling, if the config settles the plan on every machine.
template <Index M, Index N, Index K, class D, class T, class... Options>
[[gnu::always_inline]] inline bool try_static_matmul([[maybe_unused]] const D& dispatcher,
                                                     [[maybe_unused]] const T* a,
                                                     [[maybe_unused]] const T* b,
                                                     [[maybe_unused]] T* c,
                                                     [[maybe_unused]] const Options&... options) {
#ifndef KDISPATCH_SEPARATE_COMPILATION
  if constexpr (HasFixedConfig<D>) {
    constexpr auto is_small_on = [](Isa isa) {
      return is_small(D::config(), M, N, K, element_type_of<T>,
                      {.l1_bytes = Index{16} << 10, .isa = isa, .cpu = Cpu(platform_cpu.name)});
    };
    if constexpr (is_small_on(Isa::Avx512) && is_small_on(Isa::Avx2)) {
      const Process& process = this_process();
      if (process.verbose || !runs_apart<T>(a, M * K, c, M * N) ||
          !runs_apart<T>(b, K * N, c, M * N) || !(is_direct<T>(options, c, N, M * N) && ...)) {
        return false;
      }
      check_pool(dispatcher);
      multiply_static<M, N, K>(process.machine.isa, a, b, c,
                               direct_epilogue(options, Matrix<T>{c, N, 1})...);
      return true;
    }
  }
#endif
  return false;
}

}  // namespace kdispatch::detail
