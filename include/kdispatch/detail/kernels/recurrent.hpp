// The contracts of the kernels of linear attention and of its convolution. The rules in matmul.hpp
// hold here too. Every matrix has a column stride of 1, unless it says otherwise.
#pragma once

#include <array>

#include "kdispatch/base/matrix.hpp"
#include "kdispatch/plan/machine.hpp"
#include "kdispatch/types/activation.hpp"

namespace kdispatch::detail {

inline constexpr double normalize_epsilon = 1e-6;

/// A few consecutive tokens of one head of the state, for `cols` of its columns.
template <class T>
struct HeadChunk {
  Index tokens = 0;
  Index key_dim = 0;
  Index cols = 0;
  Index readers = 1;    ///< the heads of Q that read this state
  Matrix<const T> k{};  ///< [tokens, key_dim]
  Matrix<const T> q{};  ///< [readers * tokens, key_dim]
  Matrix<const T> v{};  ///< [tokens, cols]
  /// [tokens, key_dim]: exp(decay). Its column stride is 0 if the whole state decays alike.
  Matrix<const T> factors{};
  const T* betas = nullptr;  ///< null without the delta rule
  T scale = 1;
  Matrix<T> out{};  ///< [readers * tokens, cols]
  /// The rows of K, Q, V and the output for the next `upcoming_tokens`. They may lie too far apart
  /// for the hardware's prefetchers, so the kernels prefetch `cols` elements of each.
  std::array<Matrix<const T>, 4> upcoming{};
  Index upcoming_tokens = 0;
};

/// Where the streaming kernel finds and leaves the state, which is [key_dim, cols].
template <class T>
struct StreamedState {
  Matrix<const T> from;
  Matrix<T> to;     ///< it may be `from`
  const T* next;    ///< as many contiguous elements are prefetched from here, unless it is null
  Matrix<T> spare;  ///< scratch of [tokens, key_dim]
};

/// The products of a chunk that the shared tile has computed, with S the state before the chunk.
/// Those of K are needed only under the delta rule.
template <class T>
struct ChunkProducts {
  Matrix<const T> k_k;  ///< [tokens, tokens]: K K'
  Matrix<const T> q_k;  ///< [readers * tokens, tokens]: Q K'
  Matrix<const T> q_s;  ///< [readers * tokens, cols]: Q S
  /// [tokens, cols]. It starts as K S. It ends as what each token adds to the state beside its key,
  /// decayed to the end of the chunk.
  Matrix<T> updates;
  Matrix<T> spare;  ///< scratch of [(readers + 1) * tokens + 2, tokens]
};

/// In the chunked form, a product of decay factors counts as 0 below this. Much smaller ones would
/// make denormals, which some CPUs multiply a hundred times more slowly.
inline constexpr double least_decay_factor = 0x1p-64;

template <class T>
struct LinearAttentionKernels {
  /// Divides each row by sqrt(the sum of its squares + `normalize_epsilon`). `to` may be `from`.
  void (*normalize)(Matrix<const T> from, Matrix<T> to, Index rows, Index cols);
  void (*activate)(const T* x, T* y, Index count, Activator<T> activation);
  /// Runs the recurrence token by token. A result has the same bits however the tokens are divided
  /// among calls.
  void (*stream)(const HeadChunk<T>& chunk, const StreamedState<T>& state);
  /// The part of the chunked form that goes from token to token. It finishes the outputs and the
  /// updates. No token's result reads anything of a later one, so a NaN cannot travel backwards.
  void (*solve)(const HeadChunk<T>& chunk, const ChunkProducts<T>& products);
};

/// y(t, c) = activation(bias[c] + the sum over j of filter(j, c) * x(t + j * dilation, c)). So `x`
/// starts with the tokens before the first output's own. The outputs are written last to first,
/// and each may replace its own input.
template <class T>
struct CausalConvBlock {
  Index tokens = 0;
  Index channels = 0;
  Index taps = 1;
  Index dilation = 1;
  Matrix<const T> x{};
  Matrix<const T> filter{};  ///< [taps, channels]
  const T* bias = nullptr;
  Activator<T> activation{};
  Matrix<T> y{};
};

template <class T>
using CausalConvKernel = void (*)(const CausalConvBlock<T>& block);

// Defined in simd/tables.hpp.
template <class T>
const LinearAttentionKernels<T>& linear_attention_kernels(Isa isa);
template <class T>
CausalConvKernel<T> causal_conv_kernel(Isa isa);

}  // namespace kdispatch::detail
