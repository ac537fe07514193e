// Undefines other libraries' macros whose names kdispatch or its dependencies use. Each public
// header includes this file first and restore_macros.hpp last. The pairs nest, so neither file has
// a guard.
//
// Between the two, include no header that defines or needs one of these macros, such as windows.h.
// tests/neighbours/macros.py finds the names that belong here.

// Qt
#pragma push_macro("emit")
#undef emit
#pragma push_macro("slots")
#undef slots

// X11
#pragma push_macro("None")
#undef None

// Windows
#pragma push_macro("far")
#undef far
#pragma push_macro("max")
#undef max
#pragma push_macro("min")
#undef min
#pragma push_macro("near")
#undef near
#pragma push_macro("small")
#undef small

// Apple's AssertMacros.h, Unreal Engine
#pragma push_macro("check")
#undef check
#pragma push_macro("require")
#undef require

// termios.h, sys/dir.h, stdnoreturn.h, Sun RPC
#pragma push_macro("B0")
#undef B0
#pragma push_macro("direct")
#undef direct
#pragma push_macro("noreturn")
#undef noreturn
#pragma push_macro("opaque")
#undef opaque

// curses.h, term.h
#pragma push_macro("clear")
#undef clear
#pragma push_macro("columns")
#undef columns
#pragma push_macro("erase")
#undef erase
#pragma push_macro("lines")
#undef lines
#pragma push_macro("move")
#undef move

// PostgreSQL
#pragma push_macro("Abs")
#undef Abs
#pragma push_macro("Max")
#undef Max
#pragma push_macro("Min")
#undef Min

// R
#pragma push_macro("error")
#undef error
#pragma push_macro("length")
#undef length
#pragma push_macro("warning")
#undef warning
