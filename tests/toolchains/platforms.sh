# shellcheck shell=bash disable=SC2154
# The checks of check.sh that stand in for Windows and macOS.

# Takes a prefix, and CMake's options. Debian's own build of GoogleTest suits only its own toolchain.
install_googletest() {
  local prefix=$1
  [[ ! -d $prefix/lib/cmake/GTest ]] || return 0
  cmake -S /usr/src/googletest -B "$prefix/googletest" --install-prefix "$prefix" -DBUILD_GMOCK=OFF \
    -DCMAKE_INSTALL_LIBDIR=lib "${@:2}" >/dev/null
  cmake --build "$prefix/googletest" --parallel "$jobs" --target install >/dev/null
}

# Takes a prefix, and gives it those of the host's libraries that are only headers.
link_headers() {
  mkdir -p "$1"/{include,lib,share/cmake}
  ln -sfn -t "$1/include" /usr/include/{hwy,nlohmann,oneapi}
  cp -r /usr/share/cmake/nlohmann_json "$1/share/cmake"
}

# Runs a command with a Wine of its own, whose services end with it.
with_wine() (
  # Wine spells file names in the locale's encoding.
  export WINEPREFIX=$main_build/toolchains/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= \
    LC_ALL=C.UTF-8
  mkdir -p "$WINEPREFIX"
  trap 'wineserver -k' EXIT
  wineserver -p
  wineboot >/dev/null 2>&1 || fail "Wine does not start"
  "$@"
)

mingw=x86_64-w64-mingw32-g++-posix
strict=(-std=c++20 -Wall -Wextra -Werror -I"$root/include" -I"$root/tests" -DKDISPATCH_WITH_BLAS=0)

windows_suites() {
  local cross=(--toolchain "$here/windows/mingw.cmake" -DCMAKE_FIND_ROOT_PATH="$prefix")
  install_googletest "$prefix" "${cross[@]}"
  configure_tests "${cross[@]}" -DKDISPATCH_WITH_TBB=OFF -DKDISPATCH_WITH_BLAS=OFF \
    -DKDISPATCH_BUILD_TUNE=OFF -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON
  run_suites differential pools precision weights
  # Wine then spoils freed memory.
  WINEDEBUG=-all,warn+heap run_suites platform
}

# Takes a compiler, its flags and sources. It is a user's own line: header-only, and not optimised.
windows_plain_line() {
  "$@" "${strict[@]}" -DKDISPATCH_WITH_TBB=0 -isystem "$prefix/include" -static -L"$prefix/lib" \
    -lhwy -o "$build/plain.exe"
  local target
  for target in avx2 avx512; do
    KDISPATCH_TARGET=$target wine "$build/plain.exe" 300 0 || (($? == 77))
  done
}

windows_with_clang() {
  local gcc
  gcc=$(dirname "$("$mingw" -print-libgcc-file-name)")
  # Clang and the static libstdc++ 12 both define type_info's operator==.
  windows_plain_line clang++ --target=x86_64-w64-mingw32 -fuse-ld=lld -pthread -L"$gcc" \
    -isystem "$gcc/include/c++" -isystem "$gcc/include/c++/x86_64-w64-mingw32" \
    -Wl,--allow-multiple-definition "$root"/tests/differential/*.cpp
}

windows_refusals() {
  local plain=("$mingw" "${strict[@]}" -DKDISPATCH_WITH_TBB=0 -isystem "$prefix/include")
  local source=$here/softmax.cpp
  expect_refusal "Use clang-cl" "${plain[@]}" -D_MSC_VER=1940 -E "$source" -o /dev/null
  expect_refusal "32-bit Windows" "${plain[@]}" -m32 -E "$source" -o /dev/null
  "${plain[@]}" -O1 -flto -c "$source" -o "$build/softmax.o"
  local link=("$mingw" -O1 -flto -static "$build/softmax.o" -L"$prefix/lib" -lhwy
    -o "$build/softmax.exe")
  expect_refusal "needs -flto-partition=one" "${link[@]}" -flto-partition=max
  "${link[@]}" -flto-partition=one
  wine "$build/softmax.exe"
}

# It only compiles: Microsoft's libraries are not packaged.
windows_with_clang_cl() {
  local llvm
  llvm=$(dirname "$(readlink -f "$(command -v clang)")")
  "$llvm/clang-cl" /std:c++20 /EHsc /W4 /WX /X /c "/Fo$build/clang_cl.obj" \
    -fms-compatibility-version=19.33 -Xclang -fgnuc-version=4.2.1 -D_LIBCPP_NO_VCRUNTIME \
    "/FI$here/windows/for_clang_cl.hpp" -imsvc "$llvm/../include/c++/v1" \
    -imsvc /usr/x86_64-w64-mingw32/include -imsvc "$prefix/include" -I"$root/include" \
    -I"$root/tests" -DKDISPATCH_WITH_TBB=0 -DKDISPATCH_WITH_BLAS=0 -- "$here/every_call.cpp"
}

check_windows() {
  need_packages "${test_packages[@]}" g++-mingw-w64-x86-64-posix wine wine64 clang lld libc++-dev
  local prefix=$build/prefix
  link_headers "$prefix"
  "$mingw" -O2 -I"$prefix/include" -c "$here/windows/highway.cpp" -o "$prefix/highway.o"
  x86_64-w64-mingw32-ar rcs "$prefix/lib/libhwy.a" "$prefix/highway.o"
  with_wine windows_suites
  # Every op in one unoptimised file would be too much for the assembler.
  with_wine windows_plain_line "$mingw" "$here/windows/layer.cpp"
  with_wine windows_with_clang
  with_wine windows_refusals
  windows_with_clang_cl
}

# As on a Mac: libc++, an int64_t that is long long, and threads with 512 KB of stack. The standard
# library is the same to every instruction set, so two are enough. The quick check only compiles.
check_libcxx() {
  need_packages "${test_packages[@]}" clang libomp-dev libc++-dev libc++abi-dev
  clang++ "${strict[@]}" -O1 -stdlib=libc++ -isystem "$here/long_long" -fsyntax-only \
    -DHWY_DISABLED_TARGETS=HWY_AVX3+HWY_SSE4 "$here/every_call.cpp"
  if $quick; then return; fi
  local flags="-stdlib=libc++ -isystem \"$here/long_long\" -DHWY_DISABLED_TARGETS=HWY_AVX3+HWY_SSE4"
  local clang=(-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="$flags")
  install_googletest "$build/prefix" "${clang[@]}"
  configure_tests "${clang[@]}" -DCMAKE_PREFIX_PATH="$build/prefix"
  run_suites differential platform pools
  (ulimit -s 512 && "$build/tests/kdispatch_pools_tests" --gtest_brief=1)
}

# It only compiles. Zig's Clang comes with the C headers of macOS.
check_macos() {
  need_packages
  local prefix=$main_build/toolchains/zig
  need_conda_packages "$prefix" zig=0.15
  link_headers "$build"
  local compile=(env "ZIG_GLOBAL_CACHE_DIR=$build/cache" "$prefix/bin/zig" c++ "${strict[@]}" -O0 -g0
    -fno-sanitize=all -isystem "$build/include" -c "$here/every_call.cpp")
  "${compile[@]}" -target aarch64-macos -o "$build/arm64.o"
  # Unlike a plain Clang, Zig forbids 512-bit vectors even to the functions that ask for them.
  "${compile[@]}" -target x86_64-macos -mevex512 -o "$build/x86_64.o"
}
