// Part of kdispatch::compiled: matmul's planner.
#include "kdispatch/detail/runtime/call.hpp"

namespace kdispatch::detail {
template MatmulPlan plan_call(const Context&, int (*)(), const MatmulProblem&);
}  // namespace kdispatch::detail
