// Stops the compilers that cannot build the kernels. See docs/platforms.md.
#pragma once

#if defined(_MSC_VER) && !defined(__clang__)
#error \
    "kdispatch: Microsoft's cl.exe lacks the inline assembly and the vector types that the kernels need. Use clang-cl, which Visual Studio installs (cmake -T ClangCL), or MinGW-w64's GCC or Clang."
#elif defined(_WIN32) && !defined(_WIN64)
#error "kdispatch: 32-bit Windows is not supported. Build for 64-bit Windows."
#elif defined(__CYGWIN__)
#error "kdispatch: Cygwin's compilers are not supported. Use MinGW-w64's GCC or Clang, or clang-cl."
#endif
