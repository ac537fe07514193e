// Part of kdispatch::compiled: the planner and every path of an f32 call without a dispatcher.
#include "kdispatch/detail/matmul/run.hpp"

namespace kdispatch::detail {
template void run_matmul(const Dispatcher<>&, Batch<float>&);
}  // namespace kdispatch::detail
