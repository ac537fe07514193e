// Tuning tables alone, without Highway, oneTBB or a BLAS. A header that `kdispatch-tune` writes
// includes this one.
#pragma once

#include "kdispatch/base/hide_macros.hpp"

#include "kdispatch/plan/tuning_table.hpp"

#include "kdispatch/base/restore_macros.hpp"
