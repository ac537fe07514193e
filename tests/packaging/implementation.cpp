// Compiles one family of ops for families.cpp, which links nothing else of ours.
#define KDISPATCH_FAMILIES KDISPATCH_IMAGES
#include <kdispatch/implementation.hpp>
