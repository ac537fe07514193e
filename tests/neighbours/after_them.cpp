// kdispatch, with its kernels, after the real headers. GSL's CBLAS header is one of them.
#include <gsl/gsl_cblas.h>
#include "neighbours/system_headers.hpp"

#include <kdispatch/kdispatch.hpp>

static_assert(None == 0L && B0 == 0 && min(1, 2) == 1 && CblasRowMajor == 101);

// The test's own helper is no part of kdispatch, and must set these aside itself.
#undef min
#undef max
#include "neighbours/products.hpp"

namespace kd = kdispatch;

// `{}` spells the enumerators that X11's macro takes.
constexpr kd::Activation no_activation{};
constexpr kd::Causal not_causal{};
#undef None
static_assert(no_activation == kd::Activation::None && not_causal == kd::Causal::None);

int main() {
  return neighbours::multiplies({}) && neighbours::multiplies(neighbours::on_blas) ? 0 : 1;
}
