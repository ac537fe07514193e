// This program's operator new, which heap.cpp defines, can fail on request and keeps accounts.
#pragma once

#include <cstddef>

namespace heap {

/// 1 fails this thread's next allocation, and 0 none.
inline thread_local int allocations_until_failure = 0;
/// The ops' buffers are all aligned. Only weights take memory from the plain forms too.
inline thread_local bool plain_forms_count = false;
/// What this thread has taken from the aligned form, less what it has given back.
inline thread_local std::ptrdiff_t aligned_bytes_held = 0;

}  // namespace heap
