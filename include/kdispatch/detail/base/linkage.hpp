#pragma once

// For functions that are inline in a header-only build, and built once in kdispatch::compiled.
#ifdef KDISPATCH_SEPARATE_COMPILATION
#define KDISPATCH_BUILT_ONCE
#else
#define KDISPATCH_BUILT_ONCE inline
#endif
