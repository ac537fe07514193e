// Attention and what goes with it.
#pragma once

#include "kdispatch/detail/macros/hide.hpp"

#include "kdispatch/append_to_cache.hpp"
#include "kdispatch/attention_block.hpp"
#include "kdispatch/merge_attention.hpp"
#include "kdispatch/rope.hpp"
#include "kdispatch/sdpa.hpp"

#include "kdispatch/detail/macros/restore.hpp"
