// expect: kdispatch: reproducible rules out path = Blas
#include <kdispatch/kdispatch.hpp>

constexpr kdispatch::Config config{.path = kdispatch::Path::Blas, .reproducible = true};
kdispatch::Dispatcher<config> dispatcher;
