#pragma once

// For functions that are inline in a header-only build, and built once in kdispatch::compiled.
#ifdef KDISPATCH_SEPARATE_COMPILATION
#define KDISPATCH_BUILT_ONCE
#else
#define KDISPATCH_BUILT_ONCE inline
#endif

// Ends the declaration of another library's C function under a name of ours. `extern "C"` would
// clash with that library's own header, and its name would reach the user's file.
#define KDISPATCH_C_SYMBOL(name) __asm__(KDISPATCH_TEXT_OF(__USER_LABEL_PREFIX__) #name)
#define KDISPATCH_TEXT_OF(macro) KDISPATCH_TEXT(macro)
#define KDISPATCH_TEXT(words) #words
