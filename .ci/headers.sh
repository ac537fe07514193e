#!/usr/bin/env bash
# Usage: headers.sh JOBS
# Compiles each header alone, the -inl.hpp ones too, so that each includes what it uses of the others.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# A lone -inl.hpp file is compiled for the flags' own target.
flags=(-std=c++20 -Iinclude -DKDISPATCH_SEPARATE_COMPILATION)
if [[ $(uname -m) == x86_64 ]]; then flags+=(-march=haswell -maes); fi

# The standard library is parsed once.
grep -rhE '^#include <[a-z_]+>' include | sort -u >"$scratch/standard.hpp"
g++ "${flags[@]}" -x c++-header "$scratch/standard.hpp"

# instances.hpp is a list that two other headers read.
find include -name '*.hpp' ! -name instances.hpp -print0 | xargs -0 -P "$1" -I{} \
  g++ "${flags[@]}" -fsyntax-only -include "$scratch/standard.hpp" -include {} -x c++ /dev/null
