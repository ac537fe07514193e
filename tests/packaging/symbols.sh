#!/usr/bin/env bash
# Usage: symbols.sh NM SERIAL_PROGRAM DEFAULT_PROGRAM
# A dispatcher fixed to serial Simd must leave no BLAS or oneTBB symbol. The default one must leave
# both, which shows that the patterns can match.
set -euo pipefail

serial_symbols=$("$1" -C "$2")
default_symbols=$("$1" -C "$3")

for pattern in 'cblas_|openblas_' 'tbb::'; do
  if grep -E "$pattern" <<<"$serial_symbols"; then
    echo "the serial program has the symbols above" >&2
    exit 1
  fi
  if ! grep -Eq "$pattern" <<<"$default_symbols"; then
    echo "the default program has no symbol that matches $pattern" >&2
    exit 1
  fi
done

"$2"
"$3"
