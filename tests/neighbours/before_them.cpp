// kdispatch before the real headers, in a file that calls OpenBLAS too.
#include <kdispatch/kdispatch.hpp>
#include <kdispatch/tune.hpp>
#include <kdispatch/tuning_file.hpp>

#include "neighbours/products.hpp"

#if defined(OPENBLAS_VERSION) || defined(CBLAS_H) || defined(CBLAS_INDEX)
#error "cblas.h has reached the user's file"
#endif

// A global name of cblas.h would make one of these ambiguous.
namespace mine {
int bfloat16, blasint, CblasRowMajor, CBLAS_ORDER, cblas_sgemm, openblas_get_num_threads;
}  // namespace mine
namespace probe {
using namespace mine;
static_assert(sizeof(bfloat16 + blasint + CblasRowMajor + CBLAS_ORDER + cblas_sgemm +
                     openblas_get_num_threads) == sizeof(int));
}  // namespace probe

#include <cblas.h>

#include "neighbours/system_headers.hpp"

int main() {
  const float three = 3;
  float nine = 0;
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, &three, 1, &three, 1, 0, &nine,
              1);
  openblas_set_num_threads(3);
  const bool sees_pool = kdispatch::detail::blas_threads() == openblas_get_num_threads();
  return nine == 9 && sees_pool && neighbours::multiplies(neighbours::on_blas) ? 0 : 1;
}
