// On Windows, GCC aligns the stack to 16 bytes, yet spills AVX vectors with moves that need 32 or
// 64 (its bug 54412). So the assembler is told to write each such move as its unaligned twin, which
// is as fast and does the same. That holds for the rest of the user's file, and needs no flag.
#pragma once

#if defined(__MINGW32__) && defined(__x86_64__) && !defined(__clang__)
asm(R"(
.ifndef .Lkdispatch_unaligned_moves
.set .Lkdispatch_unaligned_moves, 1
.irp type, ps, pd
.macro vmova\type operands:vararg
vmovu\type \operands
.endm
.endr
.irp bits, , 32, 64
.macro vmovdqa\bits operands:vararg
vmovdqu\bits \operands
.endm
.endr
.endif
)");

// Link-time optimisation may cut a program into parts, of which only one gets the lines above.
#define KDISPATCH_REQUIRE_SAFE_SPILLS()                                                         \
  asm volatile inline(                                                                          \
      ".ifndef .Lkdispatch_unaligned_moves\n"                                                   \
      ".error \"kdispatch: with MinGW's GCC, -flto needs -flto-partition=one, or the kernels' " \
      "vectors are misaligned.\"\n"                                                             \
      ".endif" ::)
#else
#define KDISPATCH_REQUIRE_SAFE_SPILLS() static_cast<void>(0)
#endif
