/* With its neighbour, this stands in for glibc's file. As on macOS, int64_t is then long long,
   though long has 64 bits too. */
#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
#include <bits/types.h>
