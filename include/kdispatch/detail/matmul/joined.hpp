// Matmul with `Weights`, which may hold several matrices of different formats side by side. Each of
// those parts is a product of its own, into its columns of C.
#pragma once

#include "kdispatch/detail/matmul/run.hpp"
#include "kdispatch/detail/weights/joined.hpp"

namespace kdispatch::detail {

/// The columns of `whole` that a part gives.
inline Product<float> product_with(Product<float> whole, const WeightsPart& part) {
  whole.n = part.n;
  whole.c = whole.c.from(0, part.first);
  whole.epilogue = whole.epilogue.from(0, part.first);
  whole.type = part.type;
  whole.quantizes_a &= may_round_activations(part.type);
  whole.take_weights(part);
  return whole;
}

template <class D>
void run_any_product(const Call<D>& call, Product<float> product) {
  with_element(product.type, [&]<class B>(std::type_identity<B>) {
    // The checks have refused 16-bit codes unless the call is `Fast`.
    if constexpr (!std::same_as<B, Q16Code> || Call<D>::may_be_fast)
      run_product<float, B>(call, product);
  });
}

template <class D>
void multiply_joined(const Call<D>& call, const Product<float>& whole,
                     const JoinedWeights& weights) {
  write_in_steps(call, std::ssize(weights.parts), [&](const Call<D>& for_part, Index part) {
    run_any_product(for_part, product_with(whole, weights.parts[part]));
  });
}

}  // namespace kdispatch::detail
