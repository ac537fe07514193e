// Random operands for a problem, with a function that runs the public call on them. They are laid
// out so that the planner sees exactly that problem.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "kdispatch/ops/attention.hpp"
#include "kdispatch/ops/conv.hpp"
#include "kdispatch/ops/matmul.hpp"
#include "kdispatch/ops/weights.hpp"
#include "kdispatch/tune/limits.hpp"

namespace kdispatch::detail {

/// Pseudo-random values that are the same on every run: floats in [-1, 1), or any bytes.
template <class T>
std::shared_ptr<T> random_values(Index count, std::uint32_t seed) {
  std::shared_ptr<T> values = allocate<T>(count);
  std::generate_n(values.get(), count, [&] {
    seed = seed * 1664525 + 1013904223;
    if constexpr (std::is_integral_v<T>)
      return static_cast<T>(seed >> 24);
    else
      return static_cast<T>(static_cast<float>(seed >> 8) / (1 << 23) - 1);
  });
  return values;
}

struct Workload {
  std::function<void(const RuntimeDispatcher&)> run;
  /// Overwrites the output, runs the call, and returns a digest of the result for `agree`.
  std::function<std::vector<double>(const RuntimeDispatcher&)> result;
};

template <class T, class Run>
Workload workload_of(const std::shared_ptr<T>& output, Index count, Run run) {
  return {run, [=](const RuntimeDispatcher& dispatcher) {
            std::fill_n(output.get(), count, std::numeric_limits<T>::quiet_NaN());
            run(dispatcher);
            // The digest sums the output into a prime number of bins. It is small, yet every
            // element counts.
            std::vector<double> bins(std::min<Index>(count, 65521));
            for (Index first = 0; first < count; first += std::ssize(bins)) {
              for (Index i = 0; i < std::min<Index>(std::ssize(bins), count - first); ++i)
                bins[i] += output.get()[first + i];
            }
            return bins;
          }};
}

template <class T>
View<const T, 3> matrices(const T* data, Index batch, Index rows, Index cols, Layout layout) {
  if (layout == Layout::ColumnMajor) return view(data, {batch, cols, rows}).transposed();
  const Index step = layout == Layout::Strided ? 2 : 1;
  // The gap between matrices stops a batch with a shared B from being merged into one product.
  return view(data, {batch, rows, cols}, {step * rows * cols + 16, step * cols, step});
}

/// Random weights in one of GGUF's formats. Any bytes make a valid block, except in its scales,
/// which must be finite. They are set to about 2^-8, so that no sum overflows or is subnormal.
template <class B = GgufByte>
Weights random_gguf_weights(const MatmulProblem& p) {
  const PackedLayout layout = gguf_layout(p.type, p.k, p.n);
  const Format& format = format_of(p.type);
  // 0x1C1C is a float16, and a power of two is stored as its exponent plus 128.
  const std::uint8_t scale = format.scale == ScaleKind::PowerOfTwo ? 128 - 8 : 0x1C;
  const auto bytes = random_values<std::uint8_t>(layout.bytes(), 2);
  for (Index panel = 0; panel < layout.bytes(); panel += layout.panel_bytes()) {
    for (Index row = 0; row < p.k; row += layout.block)
      std::fill_n(bytes.get() + panel + layout.header_at(row), GgufHeader(format).factors, scale);
  }
  return Access::make<Weights>(JoinedWeights(
      gguf_matrix<B>(layout, {bytes, reinterpret_cast<const std::byte*>(bytes.get())})));
}

/// `B` is `std::byte` for quantized weights, GGUF's included.
template <class A, class B, class C>
Workload matmul_workload(const MatmulProblem& p) {
  const auto count = [](Index batch, Index elements, Layout layout) {
    return batch * (elements * (layout == Layout::Strided ? 2 : 1) + 16);
  };
  const auto a = random_values<A>(count(p.batch, p.m * p.k, p.a), 1);
  const auto c = random_values<C>(p.batch * p.m * p.n, 3);
  const auto a_view = matrices<A>(a.get(), p.batch, p.m, p.k, p.a);
  const auto c_view = view(c.get(), {p.batch, p.m, p.n});
  const auto with = [&](auto weights, MatmulOptionsFor<B, C> options,
                        const std::shared_ptr<void>& b = {}) {
    return workload_of(c, c_view.size(),
                       [=, held = std::tuple{a, b, c}](const RuntimeDispatcher& dispatcher) {
                         matmul(dispatcher, a_view, weights, c_view, options);
                       });
  };
  // B is packed from a view whose rows overlap, so that only the packed copy takes much memory.
  using Raw = std::conditional_t<std::same_as<B, std::byte>, float, B>;
  const Index b_batch = p.shared_b ? 1 : p.batch;
  const auto b =
      random_values<Raw>(p.b == Layout::Packed ? 7 * p.k + p.n : count(b_batch, p.k * p.n, p.b), 2);
  const auto source = view(b.get(), {p.k, p.n}, {7, 1});
  if constexpr (std::same_as<B, std::byte>) {
    return with(is_gguf(p.type)
                    ? random_gguf_weights(p)
                    : Weights(quantize_weights(source, {.bits = format_of(p.type).bits})),
                {.quantize_activations = p.quantize_activations});
  } else {
    MatmulOptionsFor<B, C> options{};
    if constexpr (std::same_as<B, bfloat16>) options.quantize_activations = p.quantize_activations;
    const RuntimeDispatcher packer{
        {.max_threads = 1,
         .precision = p.type == ElementType::Q16 ? Precision::Fast : Precision::Full}};
    if (p.b == Layout::Packed) return with(pack_weights(packer, source), options);
    return with(matrices<B>(b.get(), b_batch, p.k, p.n, p.b), options, b);
  }
}

/// A problem gives neither A's type nor the block size of `QuantizedWeights`, so the usual ones are
/// used.
inline Workload workload_for(const MatmulProblem& p, Precision /*in its type*/ = {}) {
  if (is_quantized(p.type) && p.type != ElementType::Q16)
    return matmul_workload<float, std::byte, float>(p);
  switch (p.type) {
    case ElementType::F64: return matmul_workload<double, double, double>(p);
    case ElementType::BF16: return matmul_workload<float, bfloat16, float>(p);
    case ElementType::F16: return matmul_workload<float, float16, float>(p);
    case ElementType::I8: return matmul_workload<std::uint8_t, std::int8_t, float>(p);
    default: return matmul_workload<float, float, float>(p);
  }
}

inline Workload workload_for(const SdpaProblem& p, Precision /*packs nothing*/ = {}) {
  const std::array<Indices<4>, 4> extents{{{p.batch, p.heads, p.queries, p.head_dim},
                                           {p.batch, p.kv_heads, p.keys, p.head_dim},
                                           {p.batch, p.kv_heads, p.keys, p.value_dim},
                                           {p.batch, p.heads, p.queries, p.value_dim}}};
  std::array<std::shared_ptr<float>, 4> held;
  std::array<View<float, 4>, 4> views;
  for (std::uint32_t i = 0; i < 4; ++i) {
    held[i] = random_values<float>(checked_count(extents[i]), i);
    views[i] = view(held[i].get(), extents[i]);
  }
  return workload_of(held[3], views[3].size(),
                     [views, held, p](const RuntimeDispatcher& dispatcher) {
                       sdpa(dispatcher, views[0], views[1], views[2], views[3],
                            {.causal = p.causal, .window = p.window});
                     });
}

/// The weights are packed for calls with that `precision`.
inline Workload workload_for(const ConvProblem& p, Precision precision = Precision::Full) {
  const ConvOptions options{p.stride, p.padding, p.dilation, p.groups};
  const Indices<4> in{p.batch, p.in_channels, p.image.height, p.image.width};
  const Indices<4> filter{p.out_channels, p.in_channels / p.groups, p.filter.height,
                          p.filter.width};
  const Indices<4> out = conv2d_output_extents(in, filter, options);
  const auto image = [&](float* data, const Indices<4>& extents, Index spare_cols) {
    if (p.layout == ImageLayout::ChannelsFirst) return view(data, extents);
    return view(data, {extents[0], extents[2], extents[3] + spare_cols, extents[1]})
        .slice(2, 0, extents[3])
        .permuted({0, 3, 1, 2});
  };
  const auto x = random_values<float>(checked_count<4>({in[0], in[1], in[2], in[3] + 1}), 1);
  const auto w = random_values<float>(checked_count(filter), 2);
  const auto y = random_values<float>(checked_count(out), 3);
  const auto x_view = image(x.get(), in, p.layout == ImageLayout::Strided ? 1 : 0);
  const auto y_view = image(y.get(), out, 0);
  const auto with = [&](auto weights) {
    return workload_of(y, y_view.size(),
                       [=, held = std::array{x, w, y}](const RuntimeDispatcher& dispatcher) {
                         conv2d(dispatcher, x_view, weights, y_view, options);
                       });
  };
  if (p.weights == ConvWeightsForm::Raw) return with(view(w.get(), filter));
  const RuntimeDispatcher packer{
      {.reproducible = p.weights == ConvWeightsForm::Packed, .precision = precision}};
  return with(pack_conv_weights(packer, view(w.get(), filter), options));
}

/// True if two digests differ by no more than rounding could explain. A NaN never passes.
inline bool agree(const std::vector<double>& found, const std::vector<double>& expected) {
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(),
                    [&](double x, double y) { return std::abs(x - y) <= 5e-4 * largest; });
}

}  // namespace kdispatch::detail
