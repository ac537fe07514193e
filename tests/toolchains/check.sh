#!/usr/bin/env bash
# Usage: check.sh [--quick | NAME...]
# Builds kdispatch in other ways, each in build/toolchains/NAME with warnings as errors, and runs
# the tests there. With no name it does them all. --quick is the cheap part that CI runs.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
main_build=$root/build
build=$main_build
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"

names=(neon no_avx single_target avx512 clang clang_flags sanitizers current newest_compilers
  unoptimised native sapphire_rapids headers benchmarks onnx_models windows libcxx macos)
sanitize=('-fsanitize=address,undefined' -fno-sanitize-recover=all)
quick=false

configure_tests() {
  configure -DKDISPATCH_BUILD_TESTS=ON -DKDISPATCH_BUILD_EXAMPLES=OFF -DKDISPATCH_BUILD_BENCH=OFF \
    -DCMAKE_COMPILE_WARNING_AS_ERROR=ON "$@"
}

# Builds the named suites, and runs them on each instruction set.
run_suites() {
  local suite targets=() pattern=
  for suite; do
    if [[ $suite == differential ]]; then
      targets+=(kdispatch_differential)
    else
      targets+=("kdispatch_${suite}_tests")
    fi
    pattern+=${pattern:+|}$suite
  done
  build_targets "${targets[@]}"
  ctest --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error -R "^($pattern)"
}

# Takes a compiler and its flags. kdispatch::compiled is always optimised, so this is header-only.
run_unoptimised() {
  mkdir -p "$build"
  "$@" -std=c++20 -O0 -Wall -Wextra -Werror -I"$root/include" -I"$root/tests" \
    "$root"/tests/differential/*.cpp -lhwy -ltbb -lopenblas -o "$build/unoptimised"
  "$build/unoptimised" 1000 0
}

# Takes a phrase and a command, which must fail with that phrase.
expect_refusal() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "$output" >&2
    fail "expected a failure that says: $1"
  fi
}

# shellcheck source=tests/toolchains/platforms.sh
source "$here/platforms.sh"

check_neon() {
  need_packages "${test_packages[@]}" g++-aarch64-linux-gnu qemu-user
  local sysroot=$main_build/toolchains/arm64-sysroot
  "$here/arm64_sysroot.sh" "$sysroot"
  configure_tests --toolchain "$here/arm64.cmake" -DARM64_SYSROOT="$sysroot"
  # Not a Cortex-A53: OpenBLAS 0.3.21's kernels for it read past their operands, into guard pages.
  local qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu
    -E "LD_LIBRARY_PATH=$sysroot/usr/lib/aarch64-linux-gnu")
  local plain=("${qemu[@]}" -cpu cortex-a72) with_dot_product=("${qemu[@]}" -cpu cortex-a76)
  local with_i8mm_and_bf16=("${qemu[@]}" -cpu "max,sve=off")
  build_targets kdispatch_differential
  local problems=10000
  if $quick; then problems=1000; fi
  "${plain[@]}" "$build/tests/kdispatch_differential" "$problems" 0 neon ""
  "${with_dot_product[@]}" "$build/tests/kdispatch_differential" "$problems" "$problems" neon +dot
  "${with_i8mm_and_bf16[@]}" "$build/tests/kdispatch_differential" "$problems" $((2 * problems)) \
    neon +dot+i8mm+bf16
  if $quick; then return; fi
  # A death test starts its program anew, which qemu cannot follow.
  build_targets kdispatch_{unit,header_only,precision,weights}_tests
  for suite in unit header_only precision weights; do
    "${with_dot_product[@]}" "$build/tests/kdispatch_${suite}_tests" --gtest_brief=1 \
      --gtest_filter='-*DeathTest*'
  done
}

# The very program that runs AVX2 or AVX-512 here, on older CPUs.
check_no_avx() {
  need_packages "${test_packages[@]}" qemu-user
  build=$main_build
  configure -DKDISPATCH_BUILD_TESTS=ON
  build_targets kdispatch_differential
  # The host's OpenBLAS may be set to kernels that these CPUs lack.
  local differential=("$build/tests/kdispatch_differential" --no-blas)
  qemu-x86_64 -cpu Westmere "${differential[@]}" 300 0 sse4
  qemu-x86_64 -cpu Nehalem "${differential[@]}" 300 300 sse4 # it has no AES
  qemu-x86_64 -cpu core2duo "${differential[@]}" 200 0 scalar
  # No problems: qemu 7.2 reads a whole vector for a scalar multiply-add, into guard pages.
  local hidden
  for hidden in aes pclmulqdq; do
    qemu-x86_64 -cpu "max,-$hidden,-avx512f" "${differential[@]}" 0 0 avx2
  done
  qemu-x86_64 -cpu max,-aes,-fma "${differential[@]}" 0 0 sse4
}

# Neither set of flags names AES, which Highway's own baseline would need.
check_single_target() {
  need_packages
  grep -qw avx2 /proc/cpuinfo || return 0
  mkdir -p "$build"
  local flags
  for flags in -march=x86-64-v3 "-mavx2 -mfma"; do
    # shellcheck disable=SC2086
    g++ -std=c++20 -O1 $flags -DKDISPATCH_SINGLE_TARGET=1 -I"$root/include" "$here/softmax.cpp" \
      -lhwy -ltbb -lopenblas -o "$build/softmax"
    "$build/softmax"
    expect_refusal "built only avx2" env KDISPATCH_TARGET=sse4 "$build/softmax"
  done
}

# The same program again, on a CPU with AVX-512.
check_avx512() {
  need_packages "${test_packages[@]}"
  build=$main_build
  configure -DKDISPATCH_BUILD_TESTS=ON
  build_targets kdispatch_differential kdispatch_{unit,header_only,precision}_tests
  local emulate=("$here/on_avx512.sh" KDISPATCH_TARGET=avx512)
  "${emulate[@]}" "$build/tests/kdispatch_differential" 1000 0 avx512 +dot
  "$here/on_avx512.sh" --no-vnni "$build/tests/kdispatch_differential" 500 1000 avx512
  "${emulate[@]}" "$build/tests/kdispatch_header_only_tests" --gtest_brief=1
  "${emulate[@]}" "$build/tests/kdispatch_precision_tests" --gtest_brief=1 \
    --gtest_filter='IntegerMatmul.*:NarrowWeights.*:HalfMatmul.*:Quantize.Coarse*'
  # Each of these would take minutes.
  local slow='Conv.ScratchIsBounded*:Conv.EachKernel*:Conv.ProblemsOfSeveralBlocks*:Scratch.*'
  slow+=':AttentionBlock.OptionsInCombination:MatmulOnManyThreads.*:ConvTranspose.LayersOf*'
  slow+=':Conv.DepthwiseWindows*:ConvFromMemory.*:MatmulBeyondTheCaches.*'
  slow+=':ServingLatent.VMayBeTheStartOfK:ExtremeAttention.ScoresMayOverflow*'
  slow+=':ExtremeAttention.APartialSum*:ConvTranspose.FewOutputs*:WinogradGuard.*'
  # Bochs 2.7 rounds a tie to float16 away from zero.
  local wrong='Convert/1.VectorsBreakTiesAlike'
  "${emulate[@]}" "$build/tests/kdispatch_unit_tests" --gtest_brief=1 --gtest_filter="-$slow:$wrong"
}

check_clang() {
  need_packages "${test_packages[@]}" "${neighbour_packages[@]}" clang libomp-dev
  configure_tests -DCMAKE_CXX_COMPILER=clang++
  build_targets kdispatch_tests
  ctest --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error
}

# Clang defines no macro for these options, and only its optimiser acts on them.
check_clang_flags() {
  need_packages clang lld
  mkdir -p "$build"
  local flags compile=(clang++ -std=c++20 -O1 -I"$root/include" "$here/softmax.cpp")
  for flags in "-ffast-math -fno-finite-math-only" "-fassociative-math -fno-signed-zeros" \
    -fno-honor-nans -fno-honor-infinities; do
    # shellcheck disable=SC2086
    expect_refusal "kdispatch: masks and rounding need" "${compile[@]}" $flags \
      -DKDISPATCH_SEPARATE_COMPILATION -c -o /dev/null
  done
  "${compile[@]}" -flto -fuse-ld=lld -lhwy -ltbb -lopenblas -o "$build/softmax"
  "$build/softmax"
  # Clang instantiates some templates sooner than GCC, and none may bring in oneTBB.
  "${compile[@]}" -O0 -DKDISPATCH_WITH_TBB=0 -lhwy -lopenblas -o "$build/softmax"
  "$build/softmax"
  run_unoptimised clang++ -fassociative-math -fno-signed-zeros -freciprocal-math
}

# The kernels are instrumented too.
check_sanitizers() {
  need_packages "${test_packages[@]}" clang libclang-rt-dev
  local flags=("${sanitize[@]}")
  # Instrumented kernels that cannot run here would prove nothing.
  grep -qw avx512f /proc/cpuinfo || flags+=(-DHWY_DISABLED_TARGETS=HWY_AVX3)
  configure_tests -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="${flags[*]}"
  run_suites differential unit precision weights
}

# The newest Highway, oneTBB and OpenBLAS on conda-forge.
check_current() {
  need_packages "${test_packages[@]}"
  local prefix=$main_build/toolchains/conda-forge
  need_conda_packages "$prefix" libhwy tbb-devel openblas
  configure_tests -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_EXE_LINKER_FLAGS="-L'$prefix/lib' -Wl,-rpath,'$prefix/lib'"
  run_suites differential robustness unit header_only precision weights
}

# The newest GCC and Clang on conda-forge.
check_newest_compilers() {
  need_packages "${test_packages[@]}"
  local prefix=$build/conda-forge compiler
  need_conda_packages "$prefix" gxx clangxx libhwy tbb-devel nlohmann_json
  local flags=(-std=c++20 -Wall -Wextra -Werror -I"$root/include" -I"$root/tests"
    -isystem "$prefix/include" -DKDISPATCH_WITH_BLAS=0)
  local libraries=(-L"$prefix/lib" "-Wl,-rpath,$prefix/lib" -lhwy -ltbb -pthread)
  for compiler in "$prefix"/bin/{g++,clang++}; do
    "$compiler" -dumpversion
    "$compiler" "${flags[@]}" -fsyntax-only "$here/every_call.cpp"
    "$compiler" "${flags[@]}" -O2 "$here/softmax.cpp" "${libraries[@]}" -o "$build/softmax"
    "$build/softmax"
    "$compiler" "${flags[@]}" -O1 "$root"/tests/differential/*.cpp "${libraries[@]}" \
      -o "$build/differential"
    "$build/differential" 5000 0
  done
}

check_unoptimised() {
  need_packages
  run_unoptimised g++
}

# Inline assembly must suit both dialects, so this build takes the other one.
check_native() {
  need_packages "${test_packages[@]}"
  configure_tests '-DCMAKE_CXX_FLAGS=-march=native -masm=intel'
  run_suites differential
}

# With the BF16 kernel, which such a CPU would not pick. Few machines can run it.
check_sapphire_rapids() {
  need_packages "${test_packages[@]}"
  configure_tests '-DCMAKE_CXX_FLAGS=-march=sapphirerapids -DKDISPATCH_WITH_AVX512_BF16=1'
  build_targets kdispatch_compiled
  if grep -qw amx_tile /proc/cpuinfo; then run_suites differential precision; fi
}

check_headers() {
  need_packages "${test_packages[@]}"
  configure_tests
  build_targets kdispatch_headers
  "$root/.ci/headers.sh" "$jobs"
}

# Runs the plug-in for ONNX Runtime on models from both of PyTorch's exporters, and on more graphs.
check_onnx_models() {
  local work=$build
  build=$main_build
  need_python_packages "$root/tests/models/requirements.txt"
  configure_onnx_plugin
  build_targets kdispatch_onnxruntime
  need_conda_packages "$work/torch" python pip 'pytorch-cpu>=2.9'
  "$work/torch/bin/python" -m pip install --quiet transformers onnx onnxscript
  mkdir -p "$work/models"
  LD_PRELOAD=$work/torch/lib/libstdc++.so.6 "$work/torch/bin/python" \
    "$root/tests/onnx_plugin/export_models.py" "$work/models"
  PYTHONPATH=$root "$python" -m pytest -q -p no:cacheprovider "$root/tests/onnx_plugin" \
    --exports "$work/models" --graphs 400
}

check_benchmarks() {
  need_packages "${bench_packages[@]}"
  build=$main_build
  configure -DKDISPATCH_BUILD_BENCH=ON -DKDISPATCH_BUILD_EXAMPLES=ON
  build_targets kdispatch_benchmarks
}

if [[ $* == --quick ]]; then
  quick=true
  set -- neon no_avx single_target libcxx
elif (($# == 0)); then
  set -- "${names[@]}"
fi
[[ $(uname -sm) == "Linux x86_64" ]] || fail "these checks need Linux on x86-64"
for name; do
  [[ " ${names[*]} " == *" $name "* ]] || fail "no check is called '$name'; try: ${names[*]}"
done

for name; do
  printf '\n== Toolchain: %s (at %d s)\n' "$name" "$SECONDS"
  build=$main_build/toolchains/$name
  "check_$name"
done
