// Calls that read all of some weights, so that the sanitizers and the guard pages see any that
// stray.
#pragma once

#include <cstdint>
#include <cstring>
#include <kdispatch/kdispatch.hpp>
#include <numeric>
#include <vector>

#include "fuzz/target.hpp"

namespace fuzz {

namespace kd = kdispatch;
using kd::Index;

/// Weights with no elements may have any other extent, and the operands would be that large.
inline bool is_small(Index extent) { return extent <= 1 << 12; }

/// The bytes of the first and the last outputs, which say whether two weights are the same.
template <class T, class Weights>
std::string ends_of(const Weights& weights) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  if (n == 0 || !is_small(k)) return {};
  const std::vector<Index> ends{0, n - 1};
  std::vector<T> rows(2 * k);
  kd::gather_rows(weights, kd::view(ends, {2}), kd::view(rows, {2, k}));
  return as_string(std::as_bytes(std::span(rows)));
}

/// `A` and `C` are the elements of the other operands. The numbers of rows reach each kind of tile.
template <class A, class C, class Weights>
void multiply_with(const Weights& weights, kd::Precision precision = kd::Precision::Full) {
  const Index k = weights.extent(0);
  const Index n = weights.extent(1);
  if (!is_small(k) || !is_small(n)) return;
  constexpr Index most_rows = 13;
  const std::vector<A> a(most_rows * k, A{3});
  std::vector<C> c(most_rows * n);
  for (const auto& [path, m] :
       {std::pair{kd::Path::Simd, Index{1}}, {kd::Path::Tiled, most_rows}}) {
    const kd::RuntimeDispatcher dispatcher{
        {.path = path, .max_threads = 1, .precision = precision}};
    const auto lhs = kd::view(a.data(), {m, k});
    const auto out = kd::view(c.data(), {m, n});
    kd::matmul(dispatcher, lhs, weights, out);
    if constexpr (std::same_as<Weights, kd::Weights>)
      kd::matmul(dispatcher, lhs, weights, out, {.quantize_activations = true});
  }
}

}  // namespace fuzz
