#!/usr/bin/env bash
# Usage: portable.sh [CMAKE_OPTION...]
# Builds the suites that need no POSIX in build/portable, and runs them. It installs nothing.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
build=build/portable
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-3}

cmake -S . -B "$build" -DKDISPATCH_BUILD_TESTS=ON -DKDISPATCH_BUILD_EXAMPLES=OFF \
  -DKDISPATCH_BUILD_TUNE=OFF -DKDISPATCH_BUILD_BENCH=OFF "$@"
cmake --build "$build" --config Release --parallel "$jobs" \
  --target kdispatch_differential kdispatch_{platform,pools,precision,weights}_tests
ctest --test-dir "$build" -C Release --parallel "$jobs" --output-on-failure --no-tests=error \
  -R '^(differential|platform|pools|precision|weights)'
