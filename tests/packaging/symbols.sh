#!/usr/bin/env bash
# Usage: symbols.sh NM SERIAL_PROGRAM DEFAULT_PROGRAM BLAS_PROGRAM
# A dispatcher fixed to serial Simd must leave no BLAS or oneTBB symbol, and the default one must not
# load the BLAS. One that forces the BLAS must leave both, which shows that the patterns can match.
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 1
}

serial_symbols=$("$1" -C "$2")
blas_symbols=$("$1" -C "$4")
for pattern in 'cblas_|openblas_' 'tbb::'; do
  if grep -E "$pattern" <<<"$serial_symbols"; then fail "the serial program has the symbols above"; fi
  grep -Eq "$pattern" <<<"$blas_symbols" || fail "the BLAS program has no symbol that matches $pattern"
done

# Nor may a dispatcher fixed to `Precision::Full` leave matmul's 16-bit kernels, which the compiled
# library has. Attention keeps its own, for `quantize_activations`.
q16_kernels='N_[A-Z0-9_]+::(run_q16_tiles|multiply_q16)<'
if grep -E "$q16_kernels" <<<"$serial_symbols"; then fail "the serial program has the kernels above"; fi
grep -Eq "$q16_kernels" <<<"$blas_symbols" || fail "the BLAS program has no symbol that matches $q16_kernels"

# On a Mac, the default takes Accelerate.
if [[ $(uname) == Linux ]] && ldd "$3" | grep -E 'blas|blis|mkl'; then
  fail "the default program loads the library above"
fi

"$2"
"$3"
"$4"
