// expect: kdispatch: max_threads must not be negative
#include <kdispatch/kdispatch.hpp>

kdispatch::Dispatcher<kdispatch::Config{.max_threads = -1}> dispatcher;
