// The vector form of the gate of an MLP, which kernels/gate.hpp defines. An ordinary gate reuses
// the row kernels for the activation and the product. Clamped SwiGLU has a loop of its own.
#ifndef KDISPATCH_GATE_INL
#define KDISPATCH_GATE_INL

#include "kdispatch/detail/kernels/gate.hpp"
#include "kdispatch/detail/simd/rows/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
void gate_row(T* gate, const T* up, Index count, const GatedMlpOptions& options) {
  if (!options.clamped) {
    activate_row(gate, gate, count, activator_of<T>(options));
    return combine_rows<OpKind::Multiply, T>({gate, 1}, {up, 1}, gate, count);
  }
  const Vec<T> limit = splat(options.clamped->limit);
  const Vec<T> alpha = splat(options.clamped->alpha);
  map_side_by_side(
      gate, count,
      [&]<std::size_t Count>(const Vecs<T, Count>& x) KDISPATCH_LAMBDA {
        const auto bounded = KDISPATCH_EACH(at_most(x[i], limit));
        const auto negative = KDISPATCH_EACH(negative_of<T>(bounded[i]));
        return gated<T>(bounded, negative, KDISPATCH_EACH(hn::Mul(negative[i], alpha)));
      },
      [&](auto span, Vec<T> opened) KDISPATCH_LAMBDA {
        const Vec<T> linear = at_most(at_least(span.load(up), hn::Neg(limit)), limit);
        span.store(hn::Mul(opened, hn::Add(linear, splat<T>(1))), gate);
      });
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
