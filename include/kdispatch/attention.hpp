// Attention and what goes with it.
#pragma once

#include "kdispatch/sdpa.hpp"
