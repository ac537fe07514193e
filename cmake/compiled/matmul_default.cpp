// Part of kdispatch::compiled: matmul's planner, and its drivers for low precision.
#include "kdispatch/detail/matmul/run.hpp"

namespace kdispatch::detail {
template MatmulPlan plan_call(const Context&, int (*)(), const MatmulProblem&, const MatmulFacts&);
template void run_driver<LowpSteps>(const Product<float>&, const MatmulPlan&, const LowpKernels&,
                                    Workers);
}  // namespace kdispatch::detail
