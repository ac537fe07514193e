// Stands in for headers that a Linux machine lacks. A macro that is expanded does not compile.
#pragma once

// clang-format off
// windows.h without NOMINMAX
#undef min
#undef max
#define min(a, b) @
#define max(a, b) @
#define small @
#define hyper @
#define near @
#define far @
#define pascal @
#define interface @
#define IN @
#define OUT @
#define OPTIONAL @
#define CONST @
#define ERROR @
#define DELETE @
#define Yield() @
// Apple's AssertMacros.h and Objective-C, and Unreal Engine
#define check(condition) @
#define verify(condition) @
#define require(condition, label) @
#define ensure(condition) @
#define nil @
#define Nil @
#define YES @
#define NO @
#define PI @
// C's complex.h and stdnoreturn.h, which some C++ libraries let through
#undef I
#define I @
#define complex @
#define noreturn @
// PostgreSQL's server headers
#define Min(a, b) @
#define Max(a, b) @
#define Abs(a) @
// R's Rinternals.h and Error.h
#define length(a) @
#define error @
#define warning @
// Sun RPC, and curses where it is not built for C++
#define opaque @
#define clear() @
#define erase() @
#define move(y, x) @
// clang-format on
