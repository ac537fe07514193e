// Attention and what goes with it.
#pragma once

#include "kdispatch/attention_block.hpp"
#include "kdispatch/rope.hpp"
#include "kdispatch/sdpa.hpp"
