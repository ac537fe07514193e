// The attention block with 16-bit, quantized and GGUF weights.
#include <gtest/gtest.h>

#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/known_weights.hpp"

namespace attention_block_weights_test {

namespace kd = kdispatch;
using namespace support;

constexpr Index heads = 2;
constexpr Index width = 40;

class AttentionBlockWeights : public testing::Test {
 protected:
  /// Whether the block, fused and not, gives the bits of its parts, which have tests of their own.
  template <class Qkv, class Out, class MatmulOptions>
  testing::AssertionResult equals_its_parts(const Qkv& qkv_weights, const Out& out_weights,
                                            MatmulOptions projection, bool quantize_activations) {
    const Index inner = out_weights.extent(0);
    for (const Index seq : {1, 9, 70}) {
      const Tensor<float, 3> x(random, {1, seq, qkv_weights.extent(0)});
      const Tensor<float, 3> y(random, {1, seq, out_weights.extent(1)});
      const Tensor<float, 3> qkv(random, {1, seq, 3 * inner});
      const Tensor<float, 3> attended(random, {1, seq, inner});
      const Values residual = y.values();
      const auto heads_of = [&](const Tensor<float, 3>& rows, Index part) {
        const auto columns = rows.view().slice(2, part * inner, inner);
        return columns.reshaped({1, seq, heads, inner / heads}).permuted({0, 2, 1, 3});
      };
      kd::Config config{.kernel = eager, .reproducible = true, .precision = precision};
      const kd::RuntimeDispatcher dispatcher{config};
      projection.beta = 0;
      kd::matmul(dispatcher, x.view(), qkv_weights, qkv.view(), projection);
      kd::sdpa(dispatcher, heads_of(qkv, 0), heads_of(qkv, 1), heads_of(qkv, 2),
               heads_of(attended, 0));
      projection.beta = 1;
      kd::matmul(dispatcher, attended.view(), out_weights, y.view(), projection);
      const Values expected = y.values();

      for (const Index threshold : {0, 1000}) {
        config.kernel.fuse_attn_threshold = threshold;
        assign(y.view(), residual);
        kd::attention_block(
            kd::RuntimeDispatcher{config}, x.view(), qkv_weights, out_weights, y.view(),
            {.heads = heads, .beta = 1, .quantize_activations = quantize_activations});
        testing::AssertionResult result = same_bits(y.values(), expected);
        if (!result) return result << "\nseq " << seq << ", threshold " << threshold;
      }
    }
    return testing::AssertionSuccess();
  }

  Random random{8};
  kd::Precision precision = kd::Precision::Full;
};

TEST_F(AttentionBlockWeights, SixteenBitsRawAndPacked) {
  const Tensor<kd::bfloat16, 2> qkv(random, {width, 3 * width});
  const Tensor<kd::float16, 2> out(random, {width, width}, Storage::Transposed);
  const kd::MatmulOptions<float> projection;
  EXPECT_TRUE(equals_its_parts(qkv.view(), kd::pack_weights(out.view()), projection, false));
  EXPECT_TRUE(equals_its_parts(kd::pack_weights(qkv.view()), out.view(), projection, false));
}

TEST_F(AttentionBlockWeights, FloatsUnderFastRawAndPackedEitherWay) {
  precision = kd::Precision::Fast;
  const kd::RuntimeDispatcher fast{{.precision = precision}};
  const Tensor<float, 2> qkv(random, {width, 3 * 128});
  const Tensor<float, 2> out(random, {128, width}, Storage::Transposed);
  const kd::MatmulOptions<float> projection;
  EXPECT_TRUE(equals_its_parts(qkv.view(), kd::pack_weights(fast, out.view()), projection, false));
  EXPECT_TRUE(equals_its_parts(kd::pack_weights(fast, qkv.view()), kd::pack_weights(out.view()),
                               projection, false));
}

TEST_F(AttentionBlockWeights, QuantizedWithAndWithoutTheActivations) {
  const auto qkv = kd::quantize_weights(Tensor<float, 2>(random, {width, 3 * width}).view());
  const auto out =
      kd::quantize_weights(Tensor<float, 2>(random, {width, width}).view(), {.bits = 4});
  for (const bool quantize : {false, true}) {
    const kd::QuantizedMatmulOptions projection{.quantize_activations = quantize};
    EXPECT_TRUE(equals_its_parts(qkv, out, projection, quantize));
  }
}

TEST_F(AttentionBlockWeights, JoinedInMixedFormatsWithAndWithoutRounding) {
  const auto of = [&](GgufType type, Index k) { return gguf_weights(random, type, k, 96).weights; };
  const kd::Weights qkv =
      kd::join_outputs({of(GgufType::Q4_K, 256), of(GgufType::F32, 256), of(GgufType::Q6_K, 256)});
  for (const bool quantize : {false, true}) {
    const kd::QuantizedMatmulOptions projection{.quantize_activations = quantize};
    EXPECT_TRUE(equals_its_parts(qkv, of(GgufType::Q5_0, 96), projection, quantize));
  }
  // For `Weights` it is a permission, which floats do not take up.
  EXPECT_TRUE(equals_its_parts(of(GgufType::F32, 7), of(GgufType::F32, 32),
                               kd::QuantizedMatmulOptions{}, true));
}

TEST_F(AttentionBlockWeights, QuantizingActivationsNeedsQuantizedWeights) {
  const Tensor<float, 2> qkv(random, {width, 3 * width});
  const Tensor<float, 3> x(random, {1, 1, width});
  const auto call = [&] {
    kd::attention_block(x.view(), qkv.view(), qkv.view().slice(1, 0, width), x.view(),
                        {.heads = heads, .quantize_activations = true});
  };
  EXPECT_TRUE(refuses(call, {"attention_block", "quantize_activations", "neither"}));
}

}  // namespace attention_block_weights_test
