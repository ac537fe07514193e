// Microsoft's headers are not packaged, so clang-cl gets libc++'s and MinGW-w64's. They need a
// little help, and GCC's version number, which the code after them must not see.
#include <_mingw.h>
#define __MINGW_IMPORT extern
#define _strtof_l _strtod_l
#define _strtold_l _strtod_l
inline long long abs(long long value) { return value < 0 ? -value : value; }
#include <filesystem>
#include <iostream>
#undef __GNUC__
