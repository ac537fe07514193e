// expect: kdispatch: a view of a temporary container would dangle
#include <kdispatch/kdispatch.hpp>
#include <vector>

const auto dangling = kdispatch::view(std::vector<float>(4), {2, 2});
